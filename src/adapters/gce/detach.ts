import { Code } from "../../core/attachment/calls.ts";
import {
  type GceAttachment,
  type GceResource,
  gceAttachments,
  handleMatches,
  parseResource,
} from "../../core/evidence/clouds/gce.ts";
import { text } from "../../core/facts/fields.ts";
import type { DetachRequest } from "../../core/volumes/driver.ts";
import type { ReadContext } from "../cloud/caller.ts";
import { DONE, type Failure, failure, type Outcome } from "../cloud/outcome.ts";
import type { Disks } from "./disks.ts";
import { NO_SUCH_DISK } from "./errors.ts";
import type { Inventory, Lookup } from "./inventory.ts";
import type { Operations, Sender } from "./operations.ts";

export interface Parts {
  readonly inventory: Inventory;
  readonly disks: Disks;
  readonly operations: Operations;
}

/**
 * detachDisk takes no disk, only a device name, which the instance's record alone can give. `unlisted` says that
 * neither record has the attachment, so that nothing was sent.
 */
export async function detach(
  request: DetachRequest,
  parts: Parts,
  sender: Sender,
  known?: Lookup,
): Promise<Outcome<"done" | "unproven" | "unlisted">> {
  const context: ReadContext = { priority: "urgent", deadline: sender.deadline };
  const instance = parseResource(request.nodeId, "instances");
  if (instance === undefined) return failure(Code.InvalidArgument, "a detach must name one Compute Engine instance");
  const handle = await parts.disks.resolve(request.handle, context.deadline);
  if (!handle.ok) return handle;
  const lookup = known ?? (await parts.inventory.get(instance, context));
  if (!lookup.ok) return lookup;

  const [attachment, another] = attachmentsOf(lookup.value, handle.value);
  if (attachment === undefined) {
    const gone = await confirmGone(request, parts.disks, context);
    return gone.ok ? { ok: true, value: "unlisted" } : gone;
  }
  if (another !== undefined) return refusal(`${instance.name} has several disks that the handle may mean`);
  if (attachment.boot) return refusal(`the boot disk of ${instance.name}`);
  if (attachment.deviceName === "") return refusal(`${instance.name} gives the disk no device name`);

  const change = { ...attachment, verb: "detachDisk", instance, instanceId: text(lookup.value?.id) } as const;
  const outcome = await parts.operations.run(change, sender);
  const isGone = !outcome.ok && mayBeGone(outcome) && (await confirmGone(request, parts.disks, context)).ok;
  return isGone ? { ok: true, value: "done" } : outcome;
}

/** These errors say that the device name or the instance has gone. The disk may be attached all the same. */
export function mayBeGone({ reason = "" }: Failure): boolean {
  return /^(INVALID_USAGE|RESOURCE_NOT_FOUND|notFound|invalid)$/.test(reason);
}

function attachmentsOf(instance: unknown, handle: GceResource): readonly GceAttachment[] {
  return gceAttachments(instance).filter(({ diskPath }) => handleMatches(handle, diskPath));
}

function refusal(why: string): Failure {
  return failure(Code.FailedPrecondition, `not detached: ${why}`);
}

/** Checks the disk's own record. That the instance is missing, or does not list the disk, is not enough. */
export async function confirmGone(
  { handle, nodeId }: DetachRequest,
  disks: Disks,
  context: ReadContext,
): Promise<Outcome<undefined>> {
  const reading = (await disks.read([handle], context)).get(handle);
  if (reading?.state === "unknown")
    return failure(Code.Unavailable, `cannot tell where the disk is: ${reading.detail}`);
  if (reading?.state !== "found") return NO_SUCH_DISK;
  const isHeld = reading.holders.some((holder) => holder.nodeId === nodeId);
  return isHeld ? failure(Code.Aborted, "the instance does not list the disk, but the disk has not left it yet") : DONE;
}
