import type { Resource } from "../../adapters/kube/transport.ts";
import type { ProfileName } from "../world/profiles.ts";

/** One run, as plain data. Every optional field has a default, so a story shrinks by leaving things out. */
export interface Story {
  /** Decides the small timings: network, kubelets, provider, and the product's own jitter. */
  readonly seed: number;
  readonly nodes: readonly string[];
  readonly drivers: readonly DriverPlan[];
  readonly volumes: readonly VolumePlan[];
  readonly apps: readonly AppPlan[];
  /** Replicas of each process, which then elect a leader. Without it there is one and no election. */
  readonly replicas?: number;
  /** Asks for the timer. Without it the product runs on its default, and the checks allow no timer. */
  readonly forceDetachAfterMs?: number;
  /** The controller runs without --timeout. Otherwise it is given 15 s, so that more calls are cut. */
  readonly defaultTimeout?: true;
  readonly maxCallsInFlight?: number;
  readonly requestsPerSecond?: number;
  /** The most items that the API server puts in one page. */
  readonly pageSize?: number;
  /** Whether the API server stores the `errorCode` of an attach error. */
  readonly keepsErrorCodes?: true;
  /** The longest that one step of a kubelet takes. */
  readonly kubeletMs?: number;
  /** How long pods tolerate an unreachable node. */
  readonly evictAfterMs?: number;
  /** A cloud has the first driver's disks, if that driver has any that a cloud could. `power` is a fence agent. */
  readonly provider?: "cloud" | "power";
  /** For a story with no provider: the cloud's own controller taints the Node of a machine that is off. */
  readonly cloudController?: true;
  /** How long that taint stays on a Node that is Ready again. */
  readonly shutdownTaintLingersMs?: number;
  /** A node whose machines the provider does not know. */
  readonly uncovered?: string;
  /** The fence agent can give the UUID of the machine that an entry leads to. */
  readonly fenceGivesUuid?: true;
  /** The cloud can list the disks that are on no machine, as EC2 does for a large cluster. */
  readonly listsUnattached?: true;
  readonly freeOrphans?: true;
  readonly maxFailoversPerMinute?: number;
  /** Kubernetes' own controller is at work, and a guard takes the controller's role. Every driver has its own attacher. */
  readonly guard?: "acting" | "dry-run";
  /** Kubernetes' own controller runs until then, with an attacher for every driver. `controller` starts `downMs` later. */
  readonly switchover?: { readonly atMs: number; readonly downMs: number };
  /** Every machine runs `mooring agent`, without or with `--repair`. */
  readonly agents?: "reporting" | "repairing";
  readonly powerOff?: PowerOffPlan;
  readonly steps: readonly Step[];
}

/** `--power-off-after`. Every Node is labelled for it, unless its trait says otherwise. */
export interface PowerOffPlan {
  readonly afterMs: number;
  readonly traits?: Readonly<Record<string, NodeTrait>>;
  /** What befalls the first request to stop a machine. */
  readonly mishap?: "refusal" | "lose-request" | "lose-reply" | "crash-before" | "crash-after";
  /** A person starts a stopped machine again after this long. */
  readonly startedAfterMs?: number;
}

/** `vouched`: the fence map gives its machine's UUID. */
export type NodeTrait = "unlabelled" | "control-plane" | "local-pv" | "scratch-disks" | "untagged" | "vouched";

export type Restraint = { readonly forMs: number } & (
  | { readonly do: "pause-mooring" }
  | { readonly do: "ignore-node" | "cordon-others"; readonly node: string }
);

export interface DriverPlan {
  readonly name: string;
  /** Served by a `mooring attacher` process, not by the controller. */
  readonly ownAttacher?: true;
  /** With a cloud, the controller serves it through EC2 itself, and has no driver. */
  readonly native?: true;
  readonly lists?: true;
  /** The real driver whose refusals and listings it gives. */
  readonly profile?: ProfileName;
  /** What it does with a single-node disk that is attached elsewhere, if it does not refuse. */
  readonly secondAttach?: "steal" | "allow";
  /** Node IDs come from the node's name, and so survive a change of machine. */
  readonly namesNodes?: true;
  readonly needsSecret?: true;
  /** Answers ABORTED while it is working on the same disk. */
  readonly abortsWhenBusy?: true;
  /** Answers NOT_FOUND, not OK, to a detach from a machine that no longer exists. */
  readonly needsMachine?: true;
  /** Lacks the publish capability, or has a CSIDriver with `attachRequired: false`. */
  readonly skips?: "publish" | "attach";
  readonly attachLimit?: number;
  /** The longest that an attach or detach normally takes. */
  readonly operationMs?: number;
}

export interface VolumePlan {
  readonly name: string;
  /** A driver's name, `iscsi` or `fc`. */
  readonly driver: string;
  /** How pods come by it, if not through a bound claim on a CSI PersistentVolume. */
  readonly form?: "in-tree" | "inline" | "ephemeral" | "late-claim";
  /** Names another volume whose disk this one shares. */
  readonly sameDiskAs?: string;
  readonly multiNode?: true;
  /** For iSCSI and FC: its PersistentVolume has ReadWriteOnce and ReadOnlyMany. */
  readonly sharedForReading?: true;
}

export interface AppPlan {
  readonly name: string;
  readonly volumes: readonly string[];
  /** Replaces a pod as soon as it starts to terminate, as a Deployment does. Otherwise a StatefulSet. */
  readonly overlaps?: true;
  /** Its pods set `readOnly` on their claims. */
  readonly readOnly?: true;
}

export type Role = "controller" | "attacher" | "drain" | "agent";

export type CallKind =
  | "attach"
  | "detach"
  | `${"get" | "list" | "create" | "update" | "patch" | "delete"} ${Resource}${"" | "/status" | "/eviction"}`;

export const TRAPS = [
  "crash-before",
  "crash-after",
  "pause-after",
  "lose-request",
  "lose-reply",
  "land-late",
  "fail",
  "fail-but-apply",
  "throttle",
  "conflict",
  "false-ok",
  "false-not-found",
] as const;

/** A fault that lies in wait for a call. `any` leaves out Leases, lists and events, which would soak up most. */
export interface Trap {
  readonly do: (typeof TRAPS)[number];
  readonly on: CallKind | "any";
  readonly of?: Role;
  /** How many matching calls pass first. */
  readonly skip?: number;
  readonly times?: number;
  readonly forMs?: number;
}

export type WorkloadAction =
  | { readonly do: "run"; readonly app: string; readonly node: string; readonly force?: true }
  | { readonly do: "stop"; readonly app: string; readonly force?: true }
  | { readonly do: "finish"; readonly app: string };

export type ProcessFault =
  | { readonly do: "crash" | "restart" | "pause"; readonly of?: Role; readonly forMs?: number }
  | { readonly do: "skew-clock"; readonly of?: Role; readonly byMs: number };

export type ProviderTrouble = "provider-outage" | "slow-readings" | "stale-power" | "deny-detach";

export type ServiceFault =
  | { readonly do: "api-outage" | "drop-annotations" | ProviderTrouble; readonly forMs: number }
  | {
      readonly do: "lag-watch" | "drop-watch" | "expire-watch" | "silence-watch";
      readonly resource: Resource;
      readonly of?: Role;
      readonly forMs?: number;
    }
  | { readonly do: "driver-outage" | "partial-listings"; readonly driver: string; readonly forMs: number }
  | { readonly do: "stale-listing"; readonly driver: string };

/** A driver refuses every call unseen, cannot find a machine that lacks the disk, or dies of each call for one volume. */
export type DriverFault = { readonly forMs: number } & (
  | { readonly do: "turn-calls-away"; readonly driver: string }
  | { readonly do: "forget-machine"; readonly driver: string; readonly node: string }
  | { readonly do: "crash-on-volume"; readonly volume: string }
);

/** Without `forMs` these last for good. */
export type NodeFault =
  | {
      readonly do:
        | "power-off"
        | "partition"
        | "delete-node"
        | "jam-unmounts"
        | "taint-out-of-service"
        | "hibernate"
        | "hang";
      readonly node: string;
      readonly forMs?: number;
    }
  | { readonly do: "terminate" | "vanish" | AgentEraFault; readonly node: string }
  | { readonly do: "skew-node-clock"; readonly node: string; readonly byMs: number }
  /** As `replace-machine`, by one with the same `systemUUID` and `providerID`. */
  | { readonly do: "clone-machine"; readonly node: string; readonly oldRunsOn?: true }
  | { readonly do: "replace-machine"; readonly node: string; readonly keepNode?: true; readonly oldRunsOn?: true };

/** A misdirected entry stays with the machine that `to` has now, or with its own node's through any replacement. */
export type FenceFault =
  | { readonly do: "fence-agent-lies"; readonly node: string; readonly forMs?: number }
  | { readonly do: "misdirect-fence-entry" | "swap-fence-entries"; readonly node: string; readonly to?: string };

/** `strip` also removes the finalizers. */
export type Meddling =
  | { readonly do: "delete-pv" | "delete-attachment"; readonly volume: string; readonly strip?: true }
  | { readonly do: "detach-by-hand"; readonly volume: string }
  /** A backup's restore creates an old Event of Kubernetes' own controller anew. */
  | { readonly do: "restore-event" }
  | { readonly do: "mark-node-off"; readonly volume: string }
  | { readonly do: "delete-secret"; readonly driver: string; readonly forMs?: number }
  | { readonly do: "leave-attachment"; readonly volume: string; readonly node: string }
  | {
      readonly do: "attach-by-hand";
      readonly volume: string;
      readonly node: string;
      readonly mounted?: true;
      /** To a machine that never had a Node, instead. An untagged one is stopped. */
      readonly spare?: "running" | "stopped" | "untagged";
    }
  | { readonly do: "add-bystanders"; readonly driver: string; readonly node: string };

/** A person or a machine manager runs `mooring drain`, again if it crashes, and uncordons the node afterwards. */
export interface Drain {
  readonly do: "drain";
  readonly node: string;
  readonly maxMoves?: number;
  readonly waitFor?: "detached";
  readonly deadlineMs?: number;
  /** It is not given the story's provider. */
  readonly blind?: true;
  /** The machine and its Node are deleted the moment that it succeeds. */
  readonly thenDelete?: true;
}

/** The API server is down for `forMs`. Without `revision`, etcd comes back behind the version that watches have reached. */
export interface Restore {
  readonly do: "restore-etcd";
  readonly forMs?: number;
  readonly revision?: "overtaken" | "compacted";
}

export type AgentEraFault = "restart-kubelet" | "lose-vol-data";

export type ImpostorFault = FenceFault["do"] | "clone-machine";

export type ProviderEraFault =
  ProviderTrouble | "hibernate" | "hang" | "vanish" | "attach-by-hand" | "leave-attachment";

export type Action =
  | WorkloadAction
  | Trap
  | ProcessFault
  | ServiceFault
  | DriverFault
  | NodeFault
  | FenceFault
  | Meddling
  | Restore
  | Restraint
  | Drain;
export type Step = { readonly atMs: number } & Action;

export function forceDetachAfterMs(story: Pick<Story, "forceDetachAfterMs">): number {
  return story.forceDetachAfterMs ?? Number.POSITIVE_INFINITY;
}
