import type { DriverPlan } from "../story/story.ts";

// Disks and machines point at each other, so they are declared together.

/** A real disk, however many Kubernetes objects name it. */
export interface Disk {
  readonly name: string;
  /** Absent for iSCSI and FC, which nothing attaches. */
  readonly driver: DriverPlan | undefined;
  /** As Kubernetes spells it. */
  readonly handle: string;
  /** As the provider spells it. */
  readonly listedHandle: string;
  /** As Node status spells it. */
  readonly uniqueName: string;
  readonly singleNode: boolean;
  /** One machine may write to it, or many may read. */
  readonly sharedForReading?: true | undefined;
  /** False for a disk that the product must leave alone. */
  readonly ours: boolean;
  readonly attachedTo: Set<Machine>;
}

/** A computer. Several may bear one node name, one after another. */
export interface Machine {
  readonly id: string;
  readonly nodeName: string;
  /** For stories: the node's name, numbered from the second machine on. */
  readonly label: string;
  /** The machine that it is a clone of, and whose `systemUUID` it has. */
  original?: Machine | undefined;
  /** Fixed when it first registers. */
  providerId?: string | undefined;
  power: "on" | "booting" | "off" | "terminated";
  /** When it last began to boot. */
  startedAtMs: number;
  /** When its kubelet first renewed its Lease after that. */
  firstHeardMs?: number | undefined;
  /** It is on, with its memory and mounts, and the provider calls it suspended. */
  hibernating: boolean;
  /** When it last began to hibernate, if it has since it was powered on. */
  hibernatedAtMs?: number | undefined;
  /** When it last lost power after such a hibernation. */
  lostMemoryAtMs?: number | undefined;
  /** Terminated, and forgotten by the provider. */
  vanished: boolean;
  /** It never had a kubelet. */
  readonly isSpare: boolean;
  /** It carries the cluster's tag. */
  readonly tagged: boolean;
  /** What a person has mounted, which no kubelet lists. */
  readonly handMounts: Set<Disk>;
  /** How many faults cut it off from the API server at present. */
  partitions: number;
  clockSkewMs: number;
  /** How often its kubelet has registered, and whether the last time was the first since it booted. */
  kubeletRun: { readonly starts: number; readonly isFirstOfBoot: boolean };
  /** The first and the last of an unbroken run of Lease renewals. */
  heartbeats?: { readonly firstMs: number; readonly lastMs: number } | undefined;
  /** Mounts with their disk still behind them. */
  readonly mounts: Set<Disk>;
}
