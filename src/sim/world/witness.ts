import type { ApiRequest, Resource } from "../../adapters/kube/transport.ts";
import type { CallResult } from "../../controller/ports/storage.ts";
import type { Role } from "../story/story.ts";
import type { Disk } from "./disk.ts";
import type { Machine } from "./machine.ts";

/** A running copy of the product. */
export interface Caller {
  readonly name: string;
  readonly role: Role;
  /** For each resource, the version up to which lists and watches have told it everything. */
  readonly told: Partial<Record<Resource, number>>;
  /** The registration of each Node that a list or a watch has shown it. */
  readonly nodesShown: Set<string>;
  /** Since when it has known of changes that a restore of etcd undid, and has not listed again. */
  misledSinceMs?: number | undefined;
}

export interface DriverCall {
  readonly kind: "attach" | "detach";
  readonly caller: Caller;
  readonly disk: Disk;
  readonly machine: Machine;
  readonly nodeId: string;
  /** A fault has made the driver give a false answer. */
  readonly deceived: boolean;
  /** Made to the cloud itself, not to a driver. */
  readonly toCloud?: true;
}

/** What the world shows the checks, besides the API server's changes. */
export interface Witness {
  requestSent(caller: Caller, request: ApiRequest): void;
  requestServed(caller: Caller, request: ApiRequest): void;
  callSent(call: DriverCall): void;
  /** The caller was alive to hear this. */
  callAnswered(call: DriverCall, result: CallResult<unknown>): void;
  attached(disk: Disk, machine: Machine): void;
  attachedByHand(disk: Disk, machine: Machine): void;
  /** The provider is about to carry out a detach. */
  detaching(disk: Disk, machine: Machine): void;
  /** The product did something that no rule needs to be consulted about. */
  misbehaved(rule: "S3" | "S5" | "L1" | "crash", text: string): void;
}
