import type { FollowParts } from "../../adapters/kube/list-watch.ts";
import type { Mirrors } from "../../adapters/kube/mirrors.ts";
import type { Policy } from "../../core/attachment/placement.ts";
import type { Cluster } from "../../core/facts/cluster.ts";
import type { Notice } from "../../core/findings/notices.ts";

/** What a leading process gives to the jobs that run beside its engine. */
export interface WatchParts extends FollowParts {
  readonly cluster: Cluster;
  readonly mirrors: Mirrors;
  readonly policy: Policy;
  /** False while the process is paused or stopping. */
  isActive(): boolean;
  tell(notice: Notice): void;
}
