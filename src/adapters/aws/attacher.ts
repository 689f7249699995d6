import { Code } from "../../core/attachment/calls.ts";
import type { EbsAttachment } from "../../core/evidence/clouds/aws.ts";
import type { AttachRequest, DetachRequest, StringMap } from "../../core/volumes/driver.ts";
import type { Clock } from "../../util/clock.ts";
import { remember } from "../../util/collections.ts";
import { type Attacher, type VolumeTask, WITHDRAWN } from "../cloud/native.ts";
import { type Failure, failure, type Outcome } from "../cloud/outcome.ts";
import { DeviceNames } from "./device-names.ts";
import type { EbsTarget, Ec2Port } from "./port.ts";
import { attachmentTo, refusalToDetach, release } from "./release.ts";

/** An attach that takes longer is cancelled and made again, as the EBS driver does. */
const STUCK_MS = 90_000;
/** How long reads may fail to show what a call has said, before the call is made again. */
const LAG_MS = 10_000;
const CONFLICT_MS = 2_000;

/** What is known of one attachment's attach, from one try to the next. */
interface AttachProgress {
  /** The name under which EC2 accepted it. */
  device?: string | undefined;
  attachingSinceMs?: number | undefined;
}

type Ending = Outcome<StringMap> | "again" | { readonly stuck: EbsAttachment };

function inUse(volumeId: string, { instanceId }: EbsAttachment): Failure {
  return failure(Code.FailedPrecondition, `VolumeInUse: ${volumeId} is already attached to ${instanceId}`);
}

/** Gives a refusal the gRPC code by which the core tells a full node or a volume in use from other refusals. */
function refusalOf(refused: Failure): Failure {
  if (refused.reason === "AttachmentLimitExceeded") return { ...refused, code: Code.ResourceExhausted };
  if (/KMS|CustomerKey/i.test(refused.reason ?? "")) {
    const advice = "enable the volume's KMS key, and allow mooring kms:CreateGrant and kms:Decrypt on it";
    return failure(Code.PermissionDenied, `${refused.message}; ${advice}`);
  }
  return refused.code === Code.FailedPrecondition ? { ...refused, code: Code.Internal } : refused;
}

/**
 * Attaches and detaches EBS volumes. EC2's reads lag and its answer to a change does not, so every try sends the
 * change, whatever a read has shown.
 */
export class EbsAttacher implements Attacher {
  readonly #port: Ec2Port;
  readonly #clock: Clock;
  readonly #names: DeviceNames;
  readonly #inProgress = new Map<string, AttachProgress>();

  constructor(port: Ec2Port, clock: Clock) {
    this.#port = port;
    this.#clock = clock;
    this.#names = new DeviceNames(clock);
  }

  async attach(request: AttachRequest, task: VolumeTask): Promise<Outcome<StringMap>> {
    const { handle: volumeId, nodeId: instanceId, mode, access } = request;
    const isShared = mode.startsWith("MULTI_NODE");
    if (isShared && (mode !== "MULTI_NODE_MULTI_WRITER" || access.type !== "block")) {
      return failure(
        Code.InvalidArgument,
        "an EBS volume can be on several nodes only as a ReadWriteMany block device",
      );
    }
    const [volume, devices] = await Promise.all([
      this.#port.volume(volumeId, task.deadline),
      this.#port.devices(instanceId, task.deadline),
    ]);
    // An earlier attach may have landed, so a failed read must not look like a final refusal.
    if (!volume.ok || !devices.ok) return { ...(volume.ok ? (devices as Failure) : volume), code: Code.Unavailable };
    const { reading, attachments } = volume.value;
    if (reading.state === "unknown") return failure(Code.InvalidArgument, `not attached: ${reading.detail}`);
    // EC2 would let a Multi-Attach volume have a second writer.
    const other = attachments.find((each) => each.instanceId !== instanceId);
    if (other && !isShared && volume.value.allowsSeveral) return inUse(volumeId, other);

    const owner = `${task.intent} ${volumeId} ${instanceId}`;
    const progress = this.#inProgress.get(owner) ?? {};
    remember(this.#inProgress, owner, progress);
    const taken = new Set(devices.value.keys());
    // Use a new device name, so that a stale record of an earlier attachment cannot be mistaken for this one.
    for (const each of attachments) if (each.instanceId === instanceId) taken.add(each.device);
    const outcome = await this.#attachUntilDone({ volumeId, instanceId, device: "" }, owner, taken, progress, task);
    if (outcome.ok) this.#inProgress.delete(owner);
    return outcome;
  }

  async detach({ handle: volumeId, nodeId: instanceId }: DetachRequest, task: VolumeTask): Promise<Outcome<undefined>> {
    const volume = await this.#port.volume(volumeId, task.deadline);
    const refusal = refusalToDetach(volumeId, volume);
    if (refusal) return refusal;
    this.#inProgress.delete(`${task.intent} ${volumeId} ${instanceId}`);
    const device = attachmentTo(instanceId, volume)?.device ?? "";
    return release(this.#port, this.#names, { volumeId, instanceId, device }, task);
  }

  async #attachUntilDone(
    target: EbsTarget,
    owner: string,
    taken: Set<string>,
    progress: AttachProgress,
    task: VolumeTask,
  ): Promise<Outcome<StringMap>> {
    const { volumeId, instanceId } = target;
    while (!task.deadline.isOver) {
      const device = this.#names.choose(instanceId, owner, taken);
      if (!device)
        return failure(Code.ResourceExhausted, `AttachmentLimitExceeded: ${instanceId} has no device name left`);
      const sent = await this.#port.attach({ ...target, device }, task);
      if (sent.ok) Object.assign(progress, { device, attachingSinceMs: undefined });
      else if (sent.reason === "InvalidParameterValue" && /already in use/.test(sent.message)) {
        if (device !== progress.device) this.#names.retire(instanceId, device);
        taken.add(device);
        continue;
      } else {
        const mayHaveLanded = sent.code === Code.Unavailable || sent.code === Code.DeadlineExceeded;
        if (!mayHaveLanded && device !== progress.device) this.#names.giveBack(instanceId, device);
        if (sent.reason !== "VolumeInUse") return refusalOf(sent);
      }

      const ending = await this.#follow(target, progress, sent.ok, task);
      if (ending === "again") continue;
      if (!("stuck" in ending)) return ending;
      const cancelled = await release(this.#port, this.#names, { ...target, device: ending.stuck.device }, task);
      if (!cancelled.ok) return cancelled === WITHDRAWN ? cancelled : { ...cancelled, code: Code.Aborted };
      Object.assign(progress, { device: undefined, attachingSinceMs: undefined });
      taken.add(ending.stuck.device);
      if (task.isSettling) return failure(Code.Internal, `the attach of ${volumeId} stuck, and has been cancelled`);
    }
    return failure(Code.DeadlineExceeded, `timed out waiting for ${volumeId} to attach to ${instanceId}`);
  }

  /** After EC2 has accepted the attach, or has said that the volume is attached somewhere already. */
  async #follow(
    { volumeId, instanceId }: EbsTarget,
    progress: AttachProgress,
    wasAccepted: boolean,
    task: VolumeTask,
  ): Promise<Ending> {
    const nowMs = (): number => this.#clock.monotonicMs();
    for (let shownAtMs = nowMs(); ; ) {
      const lookup = await this.#port.poll(volumeId, task.deadline);
      if (lookup === undefined) return "again";
      if (!lookup.ok) continue;
      const here = attachmentTo(instanceId, lookup);
      const isOurs = here !== undefined && here.device === (progress.device ?? here.device);
      if (
        isOurs &&
        here.state === "attached" &&
        (progress.device || (await this.#instanceAgrees(volumeId, here, task)))
      ) {
        return { ok: true, value: { devicePath: here.device } };
      }
      if (isOurs && here.state === "attaching") {
        shownAtMs = nowMs();
        progress.attachingSinceMs ??= shownAtMs;
        // A volume that a kubelet was offered may be mounted whatever reads say. It is cancelled only if EC2 has since
        // accepted a new attach of it.
        const mayCancel = !task.wasOffered || progress.device !== undefined;
        if (mayCancel && shownAtMs - progress.attachingSinceMs >= STUCK_MS) return { stuck: here };
      }
      const other =
        here || progress.device ? undefined : lookup.value.attachments.find(({ state }) => state !== "detaching");
      if (other && nowMs() - shownAtMs >= CONFLICT_MS) return inUse(volumeId, other);
      if (nowMs() - shownAtMs < LAG_MS) continue;
      if (!wasAccepted) progress.device = undefined;
      if (!wasAccepted || here) return "again";
      const advice = "if the volume is encrypted, check that mooring may use its KMS key";
      return failure(Code.Aborted, `EC2 accepted the attach of ${volumeId} and does not show it; ${advice}`);
    }
  }

  /**
   * For an attach that another process made: we did not choose its device name, so the instance's record must confirm
   * it.
   */
  async #instanceAgrees(volumeId: string, { instanceId, device }: EbsAttachment, task: VolumeTask): Promise<boolean> {
    const devices = await this.#port.devices(instanceId, task.deadline);
    return devices.ok && devices.value.get(device) === volumeId;
  }
}
