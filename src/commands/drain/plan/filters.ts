// Which pods a drain takes. The order of the checks and their words are kubectl's, since scripts read them.

import type { DrainRequest } from "../request.ts";
import type { OwnerState } from "../watch/owners.ts";
import { hasFinished, type Pod } from "../watch/pod.ts";

export type Admission =
  { readonly pod: "goes" | "stays"; readonly warning?: string } | { readonly pod: "refused"; readonly why: string };

export function isLongDeleted({ deletedMs }: Pod, request: DrainRequest, clusterNowMs: number): boolean {
  const seconds = request.skipWaitForDeleteTimeoutSeconds;
  return seconds > 0 && deletedMs !== undefined && Math.floor((clusterNowMs - deletedMs) / 1_000) > seconds;
}

export function admit(pod: Pod, owner: OwnerState, request: DrainRequest): Admission {
  const isLive = !hasFinished(pod);
  const daemonSet = isLive && pod.owner?.kind === "DaemonSet" ? pod.owner.name : undefined;
  if (!request.selectsPod(pod.labels)) return { pod: "stays" };
  if (request.waitOnly) return { pod: daemonSet !== undefined || pod.isMirror ? "stays" : "goes" };
  if (daemonSet !== undefined) {
    if (owner.is === "unreadable") return { pod: "refused", why: `DaemonSet-managed Pods (${owner.why})` };
    if (owner.is === "gone" && !request.force)
      return { pod: "refused", why: `daemonsets.apps "${daemonSet}" not found` };
    if (owner.is !== "gone") {
      return request.ignoreDaemonSets
        ? { pod: "stays", warning: "ignoring DaemonSet-managed Pods" }
        : { pod: "refused", why: "DaemonSet-managed Pods (use --ignore-daemonsets to ignore)" };
    }
  }
  if (pod.isMirror) return { pod: "stays" };
  if (isLive && pod.hasEmptyDir && !request.deleteEmptyDirData) {
    return { pod: "refused", why: "Pods with local storage (use --delete-emptydir-data to override)" };
  }
  if (!isLive || pod.owner) return { pod: "goes" };
  return request.force
    ? { pod: "goes", warning: "deleting Pods that declare no controller" }
    : { pod: "refused", why: "Pods that declare no controller (use --force to override)" };
}

/** One line for each text, with its pods. */
export function byText(entries: readonly (readonly [text: string, pod: string])[]): readonly string[] {
  const pods = new Map<string, string[]>();
  for (const [text, pod] of entries) pods.set(text, [...(pods.get(text) ?? []), pod]);
  return [...pods].map(([text, keys]) => `${text}: ${keys.join(", ")}`);
}
