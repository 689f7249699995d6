// The provider or the node refuses the attach.

import { EBS_DRIVER } from "../../volumes/identity.ts";
import * as run from "../commands.ts";
import type { Entry, Placed } from "../entry.ts";
import { CUT_OFF } from "../error-signs.ts";
import { emptyZone, FREE_SLOTS, RAISING_THE_LIMIT } from "../lifecycle/scheduling.ts";
import { count, quoted } from "../text.ts";
import { podStep, step } from "../words.ts";

export const OBSTACLES = {
  throttled: {
    broken: "attachment",
    explains: ({ failure }) => failure?.cause === "throttled",
    words: ({ volume }) => ({
      summary: `The provider is throttling the calls of ${volume?.driver ?? "the driver"}.`,
      next: "The calls back off, up to five minutes apart, and succeed once the limit lets them.",
      steps: [step("Wait, and pause drains and rollouts. If it lasts, find what else uses the account's quota.")],
      unsafe: "Restarting controllers or pods, which adds calls.",
    }),
  },

  "zone-mismatch": {
    broken: "node",
    explains: (subject) =>
      subject.failure?.cause === "zone-mismatch" ||
      (isUnexplainedAttach(subject) && subject.snapshot?.affinity(subject.pv, subject.nodeName)?.clashes),
    ofPod: emptyZone,
    words({ snapshot, pv, nodeName, pods }) {
      const affinity = snapshot?.affinity(pv, nodeName);
      const place = affinity ? ` (${affinity.wanted})` : "";
      const isScheduled = nodeName !== "";
      const again = podStep("Pin the workload to that zone, and delete the pod:", ...run.deletePods(pods));
      return {
        summary: isScheduled
          ? `${nodeName} is not where the disk is${place}.`
          : `No schedulable node is where the pod's storage is${place}.`,
        evidence: affinity?.labels ? [`${nodeName} has ${affinity.labels}`] : [],
        next: isScheduled
          ? "The attach fails for ever. The pod is not moved."
          : "The pod stays Pending until such a node appears.",
        steps: [
          step("Add or uncordon a node in the disk's zone, or restore a snapshot in another:", run.SHOW_ZONES),
          ...(isScheduled ? [again] : []),
        ],
        unsafe: "Changing zone labels, or deleting the claim, which can delete the disk.",
      };
    },
  },

  "attach-limit": {
    broken: "node",
    explains(subject) {
      const slots =
        isUnexplainedAttach(subject) && subject.snapshot?.slots(subject.nodeName, subject.placement.volume.driver);
      return (
        subject.failure?.cause === "attach-limit" || (slots && slots.used > slots.limit) || isProbablyFull(subject)
      );
    },
    isSuspected: isProbablyFull,
    words(found) {
      const { nodeName, volume, snapshot, placement } = found;
      const slots = placement && snapshot?.slots(nodeName, volume?.driver ?? "");
      const allowed = Number.isFinite(slots?.limit) ? `its CSINode allows ${slots?.limit}` : "no CSINode gives a limit";
      return {
        summary: `${nodeName} cannot take another disk.`,
        evidence: slots && [`${nodeName} has ${count(slots.used, "VolumeAttachment")} of this driver, and ${allowed}`],
        next: "The attach is tried again, and succeeds only when another disk leaves. The pod is not moved.",
        steps: [
          ...(found.suspected
            ? [step("To be sure, count the machine's disks and network interfaces against its limit.")]
            : []),
          ...(placement?.policy.mode === "controller"
            ? []
            : [step(FREE_SLOTS, `mooring repair --node ${quoted(nodeName)}`)]),
          run.movePods(found, "To try another node,"),
          step("If the CSINode allows more, lower the driver's limit: network interfaces can use slots too."),
        ],
        unsafe: RAISING_THE_LIMIT,
      };
    },
  },
} satisfies Record<string, Entry>;

/**
 * Most EC2 machines share 28 slots among disks and network interfaces, whatever their CSINode says. An attach beyond
 * them is not refused, and stays "attaching".
 */
function isProbablyFull(subject: Placed): boolean {
  const { placement, snapshot, nodeName, error } = subject;
  if (placement.volume.driver !== EBS_DRIVER || subject.wait !== "attach" || !isUnexplainedAttach(subject))
    return false;
  const { used = 0, limit = 0 } = snapshot?.slots(nodeName, EBS_DRIVER) ?? {};
  return used >= 24 && used <= Math.min(limit, 28) && (CUT_OFF.test(error ?? "") || /attaching/.test(error ?? ""));
}

function isUnexplainedAttach({ wait, failure, placement }: Placed): boolean {
  return (wait === "attach" || wait === "attach-not-begun") && !failure?.cause && placement.volume.kind === "csi";
}
