// Answers the catalogue's questions about what only a snapshot knows.

import { describeAffinity, describeLabels, nodesThatFit } from "../../core/facts/affinity.ts";
import type { AttachmentFacts } from "../../core/facts/objects.ts";
import { isWaiting } from "../../core/facts/wants.ts";
import type { SnapshotView } from "../../core/findings/entry.ts";
import { NO_DEVICE } from "../../core/findings/error-signs.ts";
import { namesOf } from "../../core/findings/holder.ts";
import { lifecycleView } from "../../core/findings/lifecycle/view.ts";
import { groupBy } from "../../util/collections.ts";
import { latest } from "../details.ts";
import type { Snapshot } from "../snapshot.ts";

const ATTACHER_QUIET_MS = 60_000;

export function viewOf(snapshot: Snapshot): SnapshotView {
  const { nowMs, cluster, objects, runsMooring, unreadySinceMs } = snapshot;
  const silent = silentAttachers(snapshot);
  let nodesByName: ReadonlyMap<string, string> | undefined;
  return {
    lifecycle: lifecycleView({
      cluster,
      knows: (kind, namespace) => snapshot.knows(kind, namespace),
      claim: (key) => objects.claims.get(key),
      pv: (name) => objects.pvs.get(name),
      usersOf: (claimKey) => snapshot.claimUsers.get(claimKey),
      eventsOf: (object, kind) => snapshot.eventsOf(object, kind),
      nodes: objects.nodes.values(),
      pvs: objects.pvs.values(),
      storageClasses: objects.storageClasses.values(),
      pluginPods: objects.pluginPods.values(),
    }),
    nodeCalled(name) {
      nodesByName ??= new Map(
        [...objects.nodes.keys()].flatMap((key) => namesOf(cluster.nodeView(key)).map((one) => [one, key] as const)),
      );
      return nodesByName.get(name);
    },
    nowMs,
    cluster,
    runsMooring,
    unreadySinceMs,
    hasRead: (resource) => snapshot.readSummary.known.has(resource),
    pod: (pod) => snapshot.pod(pod),
    reclaimPolicy: ({ key }) => objects.pvs.get(key)?.reclaimPolicy,
    slots: (nodeName, driver) => cluster.slots(nodeName, driver),
    migratedPlugins: (nodeName) => objects.csiNodes.get(nodeName)?.migratedPlugins ?? [],
    isAttacherSilent: (attachment) => silent.has(attachment.key),
    affinity(pv, nodeName) {
      const affinity = objects.pvs.get(pv?.key ?? "")?.affinity;
      if (!affinity) return undefined;
      const node = objects.nodes.get(nodeName);
      const clashes = node && nodesThatFit(affinity, [node]).length === 0;
      return { wanted: describeAffinity(affinity), labels: node && describeLabels(affinity, node), clashes };
    },
    missingDevice({ pods, source, volume, attachment }) {
      for (const pod of pods.filter(isWaiting)) {
        const isAbout = (message: string): boolean =>
          pod.claims.length + pod.inline.length === 1 ||
          message.includes(`"${source?.pv?.key}"`) ||
          message.includes(volume.handle);
        const event = snapshot.eventsOf(pod).findLast(({ message }) => NO_DEVICE.test(message) && isAbout(message));
        if (event && event.lastMs >= (attachment?.createdMs ?? 0)) return event.message;
      }
      return undefined;
    },
  };
}

function isUnanswered({ deletedMs, attached, attachError, detachError, hasFinalizer }: AttachmentFacts): boolean {
  return deletedMs === undefined ? !attached && !attachError : hasFinalizer && !detachError;
}

function askedMs({ deletedMs, createdMs }: AttachmentFacts): number {
  return deletedMs ?? createdMs;
}

/** The VolumeAttachments whose attacher has left a new one untouched, and has answered none since. */
function silentAttachers({ objects, nowMs }: Snapshot): ReadonlySet<string> {
  const byDriver = groupBy(objects.attachments.values(), ({ driver }) => driver);
  const silent = [...byDriver.values()].flatMap((all) => {
    const answered = all.filter((one) => !isUnanswered(one) && (one.hasFinalizer || one.deletedMs === undefined));
    const lastAnsweredMs = latest(answered.map(askedMs)) ?? 0;
    const since = all.filter((one) => isUnanswered(one) && askedMs(one) >= lastAnsweredMs);
    const attaches = since.filter((one) => one.deletedMs === undefined && one.createdMs <= nowMs - ATTACHER_QUIET_MS);
    // One that it took up may only be slow. A live attacher records a timeout, so several are not.
    return attaches.some(({ hasFinalizer }) => !hasFinalizer) || attaches.length > 1 ? since : [];
  });
  return new Set(silent.map(({ key }) => key));
}
