// An attach or a detach does not finish, and no earlier entry says why.

import { Code } from "../../attachment/calls.ts";
import { mayGiveUpAttach } from "../../attachment/pursuit.ts";
import * as run from "../commands.ts";
import { type Entry, type Found, ifOwnStep, type Placed } from "../entry.ts";
import { knownError, wordsForError } from "../known-errors.ts";
import { podStep, type Step, step, type Words } from "../words.ts";
import { isAttacherDown } from "./missing.ts";
import { isLeftBehind, leftAlone } from "./records.ts";

const ATTACH_MAY_LAND = "Taking a timeout for a failure and attaching elsewhere. The first attach may still complete.";

export const OPERATIONS = {
  "stuck-attach": {
    broken: "attachment",
    explains(subject) {
      const { wait, placement } = subject;
      if (wait === "left-alone") return !isLeftBehind(placement);
      const isAttach =
        wait === "attach-not-begun" || wait === "attach" || wait === "verify" || wait === "unanswered-attach";
      return isAttach && hasNoOtherCause(subject);
    },
    words(found) {
      const { wait } = found;
      if (wait === "left-alone") return leftAlone(found);
      if (wait === "unanswered-attach") return unwantedAttach(found);
      return wait === "attach-not-begun" ? attachNotBegun(found) : unfinishedAttach(found);
    },
  },

  "stuck-detach": {
    broken: "attachment",
    explains: (subject) =>
      subject.wait === "foreign-finalizer" ||
      subject.wait === "deleted-in-use" ||
      (subject.wait === "detach" && hasNoOtherCause(subject)),
    words(found) {
      const { placement, wait, error, nodeName, listed } = found;
      const attachment = placement?.attachment;
      const unsafe = "A forced detach from a running machine, or removing finalizers while the disk may be attached.";
      if (attachment && !attachment.hasFinalizer) {
        return {
          summary: `A VolumeAttachment is kept by finalizers that are not its attacher's: ${attachment.finalizers.join(", ")}.`,
          next: "It stays, and blocks the volume, until their owners remove them.",
          steps: [step("Check the controllers that own those finalizers:", run.attachmentCommand(found, "describe"))],
          unsafe,
        };
      }
      const isInUse =
        wait === "deleted-in-use" || (error === undefined && placement?.inUse && placement.pods.length > 0);
      if (isInUse && attachment?.record.released) {
        return {
          summary: `A forced detach had begun when pods returned to ${nodeName}, and they may still have the volume mounted.`,
          next: "The controller neither finishes the detach nor attaches again until those pods have gone or the node has rebooted.",
          steps: [run.movePods(found, "Reboot, or else")],
          unsafe,
        };
      }
      if (wait === "deleted-in-use") {
        return {
          summary: `The VolumeAttachment was deleted while pods on ${nodeName} use the volume, and could not be replaced yet.`,
          next: "The disk stays until those pods have gone.",
          steps: [step("Clear the attach error or the other finalizers on the object, if it has any.")],
          unsafe,
        };
      }
      const finish =
        run.cloudOf(found) && !placement?.driver
          ? step(
              "Once the disk has left, finish the record, with your cluster's name for CLUSTER:",
              run.repair(found, true),
            )
          : step(
              "Only once the provider shows it detached with nothing pending, drop the record:",
              run.dropFinalizers(found),
            );
      const look = step(
        "See where the disk is. If it is stuck detaching, free the device on the machine:",
        run.showDisk(found),
      );
      const hasLeft = listed === "detached" && !placement?.driver;
      return {
        summary: hasLeft
          ? `Storage has left ${nodeName}, but its detach is never recorded as finished.`
          : `A detach from ${nodeName} ${error === undefined ? "has had neither a result nor an error" : "keeps failing"}.`,
        next: retries(found),
        steps: hasLeft ? [finish] : (knownFix(found) ?? [look, run.readDriverLog(found), finish]),
        unsafe,
      };
    },
  },
} satisfies Record<string, Entry>;

function hasNoOtherCause(subject: Placed): boolean {
  return !subject.failure?.cause && !isAttacherDown(subject);
}

function retries({ error }: Found): string {
  return error === undefined
    ? "It waits for the driver for ever."
    : "The call is repeated for ever, up to five minutes apart.";
}

/** For errors of mooring's own calls. */
function knownFix({ failure, placement }: Found): readonly Step[] | undefined {
  if (!failure || !placement?.driver) return undefined;
  if (/^secret /.test(failure.message)) return [step("Create the Secret again, or let mooring read it.")];
  if (failure.code !== Code.Unimplemented) return undefined;
  return [step("The driver advertises a call that it lacks. Fix it, then restart mooring.")];
}

function attachNotBegun(found: Found): Words {
  const lease = "kubectl -n kube-system get lease kube-controller-manager -o yaml";
  return {
    summary:
      "Pods want volumes that nothing else holds, but the attach/detach controller has not begun to attach them.",
    next: "A working controller does so within seconds. This one is down or behind, or believes that another node has the volume.",
    steps: [
      podStep("See what the pod was told:", ...run.describePods(found.pods)),
      step(
        "See whether the controller manager still renews its Lease. If not, that is for your provider to mend:",
        lease,
      ),
    ],
    unsafe: "Writing a VolumeAttachment or the Node's status by hand.",
    ...ifOwnStep(found),
  };
}

function unfinishedAttach(found: Found): Words {
  const { error, nodeName, pods, volume } = found;
  const failure = `Attaching fails in ${volume?.driver ?? "the driver"}.`;
  const words = {
    summary: error === undefined ? `An attach to ${nodeName} has had neither a result nor an error.` : failure,
    next: retries(found),
    steps: [
      ...(error === undefined ? [] : [step("Fix what the error reports.")]),
      run.readDriverLog(found),
      step("See whether the provider is still working on it:", run.showDisk(found)),
      ...(pods.length > 0 ? [run.movePods(found, "If only this node is at fault,")] : []),
    ],
    unsafe: ATTACH_MAY_LAND,
  };
  const fix = knownFix(found);
  if (fix) return { ...words, steps: fix };
  if (!error || !knownError("attach", error)) return words;
  return { ...words, ...wordsForError("attach", error, failure, run.readDriverLog(found)) };
}

function unwantedAttach(found: Found): Words {
  const { placement, nodeName } = found;
  const givesUp = placement !== undefined && placement.policy.mode !== "guard" && mayGiveUpAttach(placement);
  const giveUp =
    placement?.attachment?.deletedMs === undefined
      ? run.attachmentCommand(found, "delete", " --wait=false")
      : run.dropFinalizers(found);
  const byHand = step(
    "If it will never finish, cancel it there, see that the disk is off that machine, and give it up:",
    giveUp,
  );
  return {
    summary: `An attach to ${nodeName} is no longer wanted, but has had no final answer and may still land.`,
    next: `It is undone as soon as the driver answers${givesUp ? ", or after ten minutes" : ""}.`,
    steps: [step("Check the operation at the provider:", run.showDisk(found)), ...(givesUp ? [] : [byHand])],
    unsafe: ATTACH_MAY_LAND,
  };
}
