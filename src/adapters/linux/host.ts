// The machine, as the agent's rules see it.
import type { VolumeId } from "../../core/volumes/identity.ts";
import { UsageError } from "../../util/usage-error.ts";
import type { Mount } from "./mountinfo.ts";

export interface Process {
  readonly pid: number;
  readonly name: string;
  readonly podUid: string | undefined;
  readonly containerId: string | undefined;
}

/** A mount namespace other than the kubelet's. */
export interface Namespace {
  readonly process: Process;
  readonly mounts: readonly Mount[];
}

export interface OpenFile {
  readonly process: Process;
  readonly path: string;
  readonly mount: Mount | undefined;
  /** The number of the block device that the file is. */
  readonly device: string | undefined;
}

export interface BlockDevice {
  readonly name: string;
  readonly device: string;
  /** The name of the whole disk, which is its own unless it is a partition. */
  readonly disk: string;
  /** Empty for a partition, and for a disk that cannot leave the machine. */
  readonly serial: string;
  /** The kernel has a filesystem of it open, or a loop device over it, though perhaps in no mount table. */
  readonly hasFilesystem: boolean;
}

export interface PodDirectory {
  readonly uid: string;
  /** Those of its volumes and subpaths, deepest first. */
  readonly volumePaths: readonly string[];
}

export type DataFile = VolumeId | "missing" | "damaged";

/** One look. Paths in the kubelet's directories are relative to `root`. */
export interface HostState {
  readonly bootId: string;
  /** With its symlinks resolved. */
  readonly root: string;
  readonly mounts: readonly Mount[];
  readonly namespaces: readonly Namespace[];
  /** By the directory that holds it, or should. */
  readonly dataFiles: ReadonlyMap<string, DataFile>;
  readonly podDirectories: readonly PodDirectory[];
  /** The UIDs of the pods that have a process. */
  readonly runningPods: ReadonlySet<string>;
  /** Undefined if the kernel's list cannot be read. */
  readonly devices: readonly BlockDevice[] | undefined;
  /** Why some processes may have been missed. */
  readonly blindSpot: string | undefined;
  /** Read only when first asked for, since it costs far more than the rest. */
  openFiles(): readonly OpenFile[];
}

/** All that the agent can do to a machine. Paths are relative to the kubelet's root. */
export type Fix =
  | { readonly action: "write-vol-data"; readonly path: string; readonly content: string }
  | { readonly action: "recreate-directory"; readonly path: string; readonly content: string }
  | { readonly action: "unmount"; readonly path: string }
  | { readonly action: "remove-directory"; readonly path: string };

export interface Host {
  /** Throws a `HostError`. It never touches a mounted volume, so no dead mount can hang it. */
  look(): HostState;
  /** Cheap. Whether the mount table differs from that of the last look. */
  haveMountsChanged(): boolean;
  /** The error that a mount gives when it is touched. One that is slow to answer has none. */
  probe(path: string): Promise<string | undefined>;
  /** Whether the kernel lets the device be opened exclusively, which it does not while anything has claimed it. */
  isUnclaimed(deviceName: string): boolean;
  /** Gives the reason if it failed. */
  apply(fix: Fix): Promise<string | undefined>;
}

/** The message is one line with the cause and the next step. */
export class HostError extends UsageError {}
