import type { Coverage, DiskReading, PowerReading } from "../../core/evidence/provider.ts";
import type { Address } from "../../core/findings/address.ts";
import type { Inspection } from "../../core/power-off/machines.ts";
import type { AttachRequest, DetachRequest, DriverAbilities, StringMap } from "../../core/volumes/driver.ts";

export type CallResult<Value> =
  | { readonly ok: true; readonly value: Value }
  /** With `isUnsent`, nothing reached the provider, since `maySend` said no. */
  | { readonly ok: false; readonly code: number; readonly message: string; readonly isUnsent?: boolean };

export interface DriverIdentity extends DriverAbilities {
  readonly name: string;
}

export interface ListedVolume {
  readonly handle: string;
  /** Absent when the driver gave no status for the volume, which is not the same as "on no node". */
  readonly nodeIds: readonly string[] | undefined;
}

/** Whether a request that changes something may leave now. It may first read evidence that has grown old. */
export type MaySend = () => Promise<boolean>;

export const ALWAYS: MaySend = async () => true;

export interface CallOptions {
  readonly timeoutMs: number;
  readonly secrets?: StringMap | undefined;
  /** Whether the volume is an in-tree one. Only a metric label depends on it. */
  readonly migrated?: boolean | undefined;
  /** The VolumeAttachment's UID, from which a cloud's request IDs are made. */
  readonly intent?: string | undefined;
  /** The attach is not wanted any more, and is repeated only to get an answer to an earlier one. */
  readonly isSettling?: boolean | undefined;
  /** A kubelet has been told before that it may mount this attachment. */
  readonly wasOffered?: boolean | undefined;
  /** Ask this just before each request of a call that has had to wait, since its ground may have lapsed meanwhile. */
  readonly maySend?: MaySend | undefined;
}

/**
 * One storage driver. No method rejects: each fails with a gRPC code (Unavailable when the driver cannot be reached,
 * DeadlineExceeded at the timeout). One that does not send at once asks `maySend` first.
 */
export interface StorageDriver {
  readonly address: string;
  /** Succeeds only when the driver is reachable and ready. */
  identify(options: CallOptions): Promise<CallResult<DriverIdentity>>;
  /** Gives the publish context. */
  attach(request: AttachRequest, options: CallOptions): Promise<CallResult<StringMap>>;
  detach(request: DetachRequest, options: CallOptions): Promise<CallResult<undefined>>;
  /** Every page of one listing, within one timeout. A partial listing is a failure. */
  list(options: CallOptions): Promise<CallResult<readonly ListedVolume[]>>;
  /** Cancels the calls in flight and refuses new ones. */
  close(): void;
}

export interface ProviderDisks {
  /** For a cloud that is asked for each disk by name, so that a sweep takes no more calls in parts than whole. */
  readonly sweepPace?: { readonly disks: number; readonly everyMs: number } | undefined;
  /**
   * A reading for each handle, spelled as Kubernetes has it. A machine's root disk, a disk that the provider manages
   * and a handle that matches several disks are `unknown`, or lack that holder, so that nothing acts on them.
   */
  read(handles: readonly string[], options: CallOptions): Promise<ReadonlyMap<string, DiskReading>>;
  /**
   * Tells whether a handle's disk is on no machine, for a cloud that can list those in far fewer calls than it takes to
   * read each. Undefined if that fails, or there are more than `most`. It only chooses which disks to read.
   */
  readonly unattached?: (most: number, options: CallOptions) => Promise<((handle: string) => boolean) | undefined>;
  /** Never forced, and refused for a root disk. OK means only that it was accepted, or that the disk was not there. */
  detach(request: DetachRequest, options: CallOptions): Promise<CallResult<undefined>>;
}

/** Stops a machine as a power cut would. It never terminates, deletes, hibernates or starts one. */
export interface PowerSwitch {
  inspect(machineKey: string, options: CallOptions): Promise<CallResult<Inspection>>;
  /** Asks `maySend` just before the request leaves. OK means only that it was accepted. */
  stop(machineKey: string, options: CallOptions): Promise<CallResult<undefined>>;
}

export type CloudChange = "attach" | "detach" | "stop";

/** Asks whether a change would be allowed, and makes none. It fails with PermissionDenied if not. */
type Rehearse = (
  change: CloudChange,
  target: { readonly machineKey: string; readonly handle: string },
  options: CallOptions,
) => Promise<CallResult<unknown>>;

/**
 * A cloud or a fence agent. No method rejects. Each merges reads made at about the same moment, pages and keeps within
 * the provider's rate limits by itself, answers by its timeout, and never serves a reading from a cache.
 */
export interface Provider extends Coverage {
  readonly name: string;
  /** Settings from the environment, such as a region, that the commands in findings must repeat. */
  readonly address?: Address;
  /** A reading for each key. One machine's or zone's failure makes only its own readings `unknown`. */
  readPower(machineKeys: readonly string[], options: CallOptions): Promise<ReadonlyMap<string, PowerReading>>;
  /** The UUID of the machine that a fence entry leads to, or undefined if the agent cannot know it. */
  readonly identify?: (machineKey: string, options: CallOptions) => Promise<CallResult<string | undefined>>;
  readonly disks: ProviderDisks | undefined;
  readonly powerSwitch?: PowerSwitch | undefined;
  /** Undefined where there is no way to ask. */
  readonly rehearse?: Rehearse | undefined;
  /** Does the work of its CSI driver's controller. */
  readonly native?: StorageDriver | undefined;
  close(): void;
}
