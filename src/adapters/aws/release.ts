import { Code } from "../../core/attachment/calls.ts";
import type { EbsAttachment } from "../../core/evidence/clouds/aws.ts";
import type { VolumeTask } from "../cloud/native.ts";
import { DONE, type Failure, failure, type Outcome } from "../cloud/outcome.ts";
import type { DeviceNames } from "./device-names.ts";
import type { EbsTarget, Ec2Port, VolumeLookup } from "./port.ts";

/** A detach that EC2 has accepted and does not show after this many polls is asked for again. */
const POLLS_BEFORE_REPEAT = 20;

export function attachmentTo(instanceId: string, lookup: VolumeLookup | undefined): EbsAttachment | undefined {
  return lookup?.ok ? lookup.value.attachments.find((each) => each.instanceId === instanceId) : undefined;
}

/** `busy` is a detach that waits for the guest to unmount. No unforced call hastens it. */
export function isLeaving({ state }: EbsAttachment): boolean {
  return state === "detaching" || state === "busy";
}

/** EC2 would take the root volume from a stopped instance like any other. A root volume reads as `unknown`. */
export function refusalToDetach(volumeId: string, lookup: VolumeLookup): Failure | undefined {
  if (!lookup.ok) return lookup;
  const { reading } = lookup.value;
  if (reading.state === "missing") return failure(Code.NotFound, `EC2 has no ${volumeId} in this region and account`);
  return reading.state === "unknown" ? failure(Code.FailedPrecondition, `not detached: ${reading.detail}`) : undefined;
}

/**
 * Detaches, or cancels an attach, and waits until it is so. Reads lag, so one that merely lacks the attachment proves
 * nothing: either EC2 refuses the detach as needless, or the attachment is seen leaving and then gone.
 */
export async function release(
  port: Ec2Port,
  names: DeviceNames,
  target: EbsTarget,
  task: VolumeTask,
): Promise<Outcome<undefined>> {
  const { volumeId, instanceId } = target;
  let last: EbsAttachment | undefined;
  while (!task.deadline.isOver) {
    const sent = await port.detach({ ...target, device: "" }, task);
    const reason = sent.ok ? undefined : sent.reason;
    const isNeedless =
      reason === "InvalidAttachment.NotFound" ||
      (reason === "IncorrectState" && !sent.ok && /'available'/.test(sent.message));
    // "No such instance" counts only once the volume's record agrees. Any other IncorrectState means a change under
    // way.
    const isInstanceGone = reason === "InvalidInstanceID.NotFound";
    if (!sent.ok && !isNeedless && !isInstanceGone && reason !== "IncorrectState") return sent;

    let hasLeft = isNeedless;
    for (let polls = 0, isUnderWay = false; !hasLeft && (isUnderWay || polls < POLLS_BEFORE_REPEAT); polls++) {
      const lookup = await port.poll(volumeId, task.deadline);
      if (lookup === undefined) break;
      if (!lookup.ok || lookup.value.reading.state !== "found") continue;
      const here = attachmentTo(instanceId, lookup);
      last = here ?? last;
      hasLeft = !here && (isUnderWay || isInstanceGone);
      isUnderWay = here !== undefined && isLeaving(here);
      if (!here) break;
    }
    if (!hasLeft) continue;
    for (const device of new Set([target.device, last?.device])) if (device) names.retire(instanceId, device);
    return DONE;
  }
  const why = last?.state === "busy" ? ", which is busy: the guest still has it mounted" : "";
  return failure(Code.DeadlineExceeded, `timed out waiting for ${volumeId} to leave ${instanceId}${why}`);
}
