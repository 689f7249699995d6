import type { Coverage, PowerReading } from "../evidence/provider.ts";
import type { PlacementFacts } from "../facts/placement-facts.ts";
import type { Address } from "../findings/address.ts";
import type { DriverAbilities } from "../volumes/driver.ts";
import type { Repair } from "./repairs.ts";
import type { AttachmentState } from "./state.ts";
import type { Access } from "./writers.ts";

export interface Policy {
  /** An attacher acts on VolumeAttachments that another controller creates and deletes. */
  readonly mode: "controller" | "attacher" | "guard";
  /** `Infinity` for never. */
  readonly forceDetachAfterMs: number;
  /** Drivers whose detach does not cut the old writer off, besides the built-in ones. */
  readonly neverForceDetachDrivers: readonly string[];
  /** Drivers whose listings name machines that do not have the disk, and so hold no publish back. */
  readonly driversListingExtraNodes?: readonly string[] | undefined;
  /** Undefined never stops a machine. */
  readonly powerOffAfterMs?: number | undefined;
  readonly defaultFsType: string;
  /** A live kubelet that does not list an orphan is enough to free it. */
  readonly freeOrphans: boolean;
  /** What a guard may change. It only reports whatever else it would do, so none at all is a dry run. */
  readonly repairs: readonly Repair[];
  /** How long a guard leaves an unused attachment to Kubernetes' own controller. */
  readonly danglingAfterMs: number;
  /** Set when a person runs a guard for one pass. */
  readonly pass?: {
    /** The node whose machine they say is off, its Lease having been checked. */
    readonly nodeIsOff: string | undefined;
    /** The command and who runs it, as Events name them. */
    readonly actor?: string;
    /** Whether they have approved repairing this attachment. */
    permits(uniqueName: string, nodeName: string): boolean;
  };
  /** For the commands in its findings. */
  readonly address?: Address | undefined;
  /** Narrow a guard to some drivers, or to the nodes with some labels. Undefined is all. */
  readonly onlyDrivers: readonly string[] | undefined;
  readonly selectsNode: ((labels: Readonly<Record<string, string>>) => boolean) | undefined;
}

export interface PowerFacts extends PowerReading {
  /** The reading is no older than this. */
  readonly atMs: number;
  /** Since when the machine has been in doubt. */
  readonly watchedSinceMs: number;
  /** When the first ended of the readings in a row that have not found the machine. */
  readonly missingSinceMs?: number | undefined;
  /** When the API server was asked for the Node and its Lease after the reading, if it answered. */
  readonly crossCheckedMs?: number | undefined;
}

/** A source of power readings, and what it has said so far. */
export interface ProviderView {
  readonly coverage: Coverage;
  /** Since when we would have seen a Lease renewed. */
  readonly watchingSinceMs: number;
  power(machineKey: string): PowerFacts | undefined;
  /** When the limit on failovers lets this machine's begin. */
  failoverOpensAt(machineKey: string): number;
  /** Why `--power-off-after` does not stop a silent node's machine. Undefined without that flag. */
  whyNotStopped?(nodeName: string): string | undefined;
}

/** A driver whose calls are ours to make. */
export interface ServedDriver {
  readonly abilities: DriverAbilities;
  readonly reachable: boolean;
}

/** We took the disk off this machine, where it had been confirmed. */
export interface OwnDetach {
  readonly nodeId: string;
  readonly atMs: number;
}

export interface Situation {
  readonly nowMs: number;
  readonly policy: Policy;
  readonly drivers: ReadonlyMap<string, ServedDriver>;
  /** We were given a driver that we do not serve yet, so any driver may turn out to be ours. */
  readonly awaitsDriver: boolean;
  readonly provider: ProviderView | undefined;
  /** When the last listing that was looked at for this disk began. */
  readonly surveyedAtMs: number | undefined;
  /** When a listing last looked for holders of this disk that no object records, whether or not it succeeded. */
  readonly vettedAtMs?: number | undefined;
  /** A guard's hold would be enforced, as far as it knows. */
  readonly canHold?: boolean | undefined;
  /** The recent ones, oldest first. */
  readonly ownDetaches?: readonly OwnDetach[] | undefined;
}

/** A placement as the rules see it: its facts, its state and its neighbours. */
export interface Placement extends PlacementFacts, Situation {
  readonly state: AttachmentState;
  /** Undefined when the calls are an external attacher's, or there are none. */
  readonly driver: ServedDriver | undefined;
  /** Undefined when no source of power readings covers the machine that has the volume. */
  readonly machineKey: string | undefined;
  readonly power: PowerFacts | undefined;
  /** By its access modes, or because this node writes to a volume that is shared only for reading. */
  readonly singleNode: boolean;
  /** Undefined unless the volume is shared only for reading. */
  readonly access: Access | undefined;
  /** Someone has asked us to leave it alone, or its kubelet attaches for itself. */
  readonly handsOff: boolean;
  /** The same disk on other nodes, where it may be on only one. */
  readonly contenders: Contenders;
  /** The same disk on the same node under other names. Detaching one detaches all. */
  readonly aliases: readonly Placement[];
}

/** Pass a named function where the caller runs for every node: answers are remembered by the function's identity. */
export type Question = (contender: Placement) => unknown;

/** In the order of their keys. Only `flatMap` and iteration walk them all each time. */
export interface Contenders extends Iterable<Placement> {
  readonly first: Placement | undefined;
  find(question: Question): Placement | undefined;
  some(question: Question): boolean;
  filter(question: Question): readonly Placement[];
  flatMap<Value>(pick: (contender: Placement) => Value | readonly Value[]): readonly Value[];
  overlaps(others: ReadonlySet<Placement>): boolean;
}
