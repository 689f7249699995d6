// Why a claim has not reached the size that it asks for. The driver's controller grows the disk, then a kubelet the filesystem.

import { isGrowing } from "../../facts/lifecycle.ts";
import { hasFinished } from "../../facts/wants.ts";
import * as run from "../commands.ts";
import { mostTelling, wordsForError } from "../known-errors.ts";
import { podStep, step, type Words } from "../words.ts";
import { type LifecycleView, lastEvent, MINUTE_MS, type Stall, type UnsettledClaim } from "./view.ts";

const FAILURES = ["VolumeResizeFailed", "FileSystemResizeFailed"];
/** A kubelet looks for volumes to grow about once a minute. Some providers take several. */
const [FAILING_MS, WAITING_MS, GROWING_MS] = [2 * MINUTE_MS, 5 * MINUTE_MS, 10 * MINUTE_MS];

export function stalledResize(claim: UnsettledClaim, view: LifecycleView): Stall | undefined {
  const { conditions, requested, capacity, deletedMs } = claim.progress;
  if (!claim.bound || deletedMs !== undefined || !isGrowing(claim.progress)) return undefined;
  const condition = (...types: readonly string[]) => conditions.find(({ type }) => types.includes(type));
  const events = view.eventsOf(claim, "PersistentVolumeClaim");
  const users = view.usersOf(claim.key).filter((pod) => !hasFinished(pod));
  const onNode = condition("FileSystemResizePending", "NodeResizeError");
  const begun = onNode ?? condition("Resizing", "ControllerResizeError");

  const nodeEvents = users.flatMap((pod) => view.eventsOf(pod, "Pod"));
  const failures = (onNode ? [...nodeEvents, ...events] : events)
    .filter(({ reason, lastMs }) => FAILURES.includes(reason) && lastMs >= (onNode?.sinceMs ?? 0))
    .filter(({ kind, message }) => kind !== "Pod" || message.includes(`"${claim.volumeName}"`))
    .sort((one, other) => one.lastMs - other.lastMs);
  const recorded = condition(onNode ? "NodeResizeError" : "ControllerResizeError");
  const failure = mostTelling("resize", failures);
  const error = recorded?.message || failure?.message;
  // Each retry renews the condition Resizing, so only a failure shows how long this has gone on.
  const times = [recorded?.sinceMs, failure?.firstMs, begun?.sinceMs].filter((ms) => ms !== undefined);
  const sinceMs = times.length > 0 ? Math.min(...times) : lastEvent(events, "ExternalExpanding")?.lastMs;
  const stall = (words: Partial<Words>, normalMs: number): Stall => ({
    cause: { ...words, evidence: [`it asks for ${requested} and has ${capacity}`] },
    nodeName: onNode && users[0]?.nodeName,
    pods: [],
    error,
    sinceMs,
    normalMs,
  });

  if (error) {
    const look = onNode ? step("For more, read the log of the driver's node plugin.") : run.READ_CONTROLLER_LOG;
    const what = onNode ? "The node fails to grow the volume." : "The driver fails to grow the disk.";
    return stall(wordsForError("resize", error, what, look), FAILING_MS);
  }
  const running = users.filter((pod) => pod.running);
  if (onNode && running.length === 0) {
    const summary = "The disk has grown, and its filesystem waits for a pod to mount it.";
    const words = { summary, next: "It grows at the next mount.", steps: [step("Start a pod that uses the claim.")] };
    return stall(words, WAITING_MS);
  }
  if (onNode) {
    const restart = podStep("Restart its pods, to have it grown as it is mounted:", ...run.deletePods(running));
    return stall(
      { summary: "The disk has grown, but the node has not grown its filesystem.", steps: [restart] },
      WAITING_MS,
    );
  }
  if (begun) {
    const steps = [run.READ_CONTROLLER_LOG, step("If the driver grows only detached disks, stop the claim's pods.")];
    return stall({ summary: "Growing the disk has had neither a result nor an error.", steps }, GROWING_MS);
  }
  const check = step("Check that the driver can expand volumes, and that its controller runs csi-resizer.");
  return stall({ summary: "Nothing has taken up the request to grow the claim.", steps: [check] }, WAITING_MS);
}
