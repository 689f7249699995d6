import { Code } from "../../core/attachment/calls.ts";
import type { EbsAttachment } from "../../core/evidence/clouds/aws.ts";
import type { AttachRequest, DetachRequest, StringMap } from "../../core/volumes/driver.ts";
import type { Clock } from "../../util/clock.ts";
import { remember } from "../../util/collections.ts";
import { type Attacher, type Mission, WITHDRAWN } from "../cloud/native.ts";
import { type Failure, failure, type Outcome } from "../cloud/outcome.ts";
import { DeviceNames } from "./device-names.ts";
import type { Ec2Port, Slot } from "./port.ts";
import { attachmentTo, refusalToDetach, release } from "./release.ts";

/** As the EBS driver. */
const STUCK_MS = 90_000;
/** How long reads may fail to show what a call has said, before the call is made again. */
const LAG_MS = 10_000;
const CONFLICT_MS = 2_000;

/** What is known of one attachment's attach, from one try to the next. */
interface Flight {
  /** The name under which EC2 accepted it. */
  device?: string | undefined;
  attachingSinceMs?: number | undefined;
}

type Ending = Outcome<StringMap> | "again" | { readonly stuck: EbsAttachment };

function inUse(volumeId: string, { instanceId }: EbsAttachment): Failure {
  return failure(Code.FailedPrecondition, `VolumeInUse: ${volumeId} is already attached to ${instanceId}`);
}

/** The codes are those by which the rules tell a full node and a volume in use from other refusals. */
function refusalOf(refused: Failure): Failure {
  if (refused.reason === "AttachmentLimitExceeded") return { ...refused, code: Code.ResourceExhausted };
  if (/KMS|CustomerKey/i.test(refused.reason ?? "")) {
    const advice = "enable the volume's KMS key, and allow mooring kms:CreateGrant and kms:Decrypt on it";
    return failure(Code.PermissionDenied, `${refused.message}; ${advice}`);
  }
  return refused.code === Code.FailedPrecondition ? { ...refused, code: Code.Internal } : refused;
}

/** EC2's answer to a change is the truth, and its reads may be old. So each try asks, whatever a read has shown. */
export class EbsAttacher implements Attacher {
  readonly #port: Ec2Port;
  readonly #clock: Clock;
  readonly #names: DeviceNames;
  readonly #flights = new Map<string, Flight>();

  constructor(port: Ec2Port, clock: Clock) {
    this.#port = port;
    this.#clock = clock;
    this.#names = new DeviceNames(clock);
  }

  async attach(request: AttachRequest, mission: Mission): Promise<Outcome<StringMap>> {
    const { handle: volumeId, nodeId: instanceId, mode, access } = request;
    const isShared = mode.startsWith("MULTI_NODE");
    if (isShared && (mode !== "MULTI_NODE_MULTI_WRITER" || access.type !== "block")) {
      return failure(
        Code.InvalidArgument,
        "an EBS volume can be on several nodes only as a ReadWriteMany block device",
      );
    }
    const [volume, devices] = await Promise.all([
      this.#port.volume(volumeId, mission.deadline),
      this.#port.devices(instanceId, mission.deadline),
    ]);
    // A read that fails says nothing of an earlier attach, so it is no final answer.
    if (!volume.ok || !devices.ok) return { ...(volume.ok ? (devices as Failure) : volume), code: Code.Unavailable };
    const { reading, attachments } = volume.value;
    if (reading.state === "unknown") return failure(Code.InvalidArgument, `not attached: ${reading.detail}`);
    // EC2 would let a Multi-Attach volume have a second writer.
    const other = attachments.find((each) => each.instanceId !== instanceId);
    if (other && !isShared && volume.value.allowsSeveral) return inUse(volumeId, other);

    const owner = `${mission.intent} ${volumeId} ${instanceId}`;
    const flight = this.#flights.get(owner) ?? {};
    remember(this.#flights, owner, flight);
    const taken = new Set(devices.value.keys());
    // A fresh name keeps an old record of the same pair from passing for this attach.
    for (const each of attachments) if (each.instanceId === instanceId) taken.add(each.device);
    const outcome = await this.#fly({ volumeId, instanceId, device: "" }, owner, taken, flight, mission);
    if (outcome.ok) this.#flights.delete(owner);
    return outcome;
  }

  async detach({ handle: volumeId, nodeId: instanceId }: DetachRequest, mission: Mission): Promise<Outcome<undefined>> {
    const volume = await this.#port.volume(volumeId, mission.deadline);
    const refusal = refusalToDetach(volumeId, volume);
    if (refusal) return refusal;
    this.#flights.delete(`${mission.intent} ${volumeId} ${instanceId}`);
    const device = attachmentTo(instanceId, volume)?.device ?? "";
    return release(this.#port, this.#names, { volumeId, instanceId, device }, mission);
  }

  async #fly(
    pair: Slot,
    owner: string,
    taken: Set<string>,
    flight: Flight,
    mission: Mission,
  ): Promise<Outcome<StringMap>> {
    const { volumeId, instanceId } = pair;
    while (!mission.deadline.isOver) {
      const device = this.#names.choose(instanceId, owner, taken);
      if (!device)
        return failure(Code.ResourceExhausted, `AttachmentLimitExceeded: ${instanceId} has no device name left`);
      const sent = await this.#port.attach({ ...pair, device }, mission);
      if (sent.ok) Object.assign(flight, { device, attachingSinceMs: undefined });
      else if (sent.reason === "InvalidParameterValue" && /already in use/.test(sent.message)) {
        if (device !== flight.device) this.#names.rest(instanceId, device);
        taken.add(device);
        continue;
      } else {
        const mayHaveLanded = sent.code === Code.Unavailable || sent.code === Code.DeadlineExceeded;
        if (!mayHaveLanded && device !== flight.device) this.#names.giveBack(instanceId, device);
        if (sent.reason !== "VolumeInUse") return refusalOf(sent);
      }

      const ending = await this.#follow(pair, flight, sent.ok, mission);
      if (ending === "again") continue;
      if (!("stuck" in ending)) return ending;
      const cancelled = await release(this.#port, this.#names, { ...pair, device: ending.stuck.device }, mission);
      if (!cancelled.ok) return cancelled === WITHDRAWN ? cancelled : { ...cancelled, code: Code.Aborted };
      Object.assign(flight, { device: undefined, attachingSinceMs: undefined });
      taken.add(ending.stuck.device);
      if (mission.isSettling) return failure(Code.Internal, `the attach of ${volumeId} stuck, and has been cancelled`);
    }
    return failure(Code.DeadlineExceeded, `timed out waiting for ${volumeId} to attach to ${instanceId}`);
  }

  /** After EC2 has accepted the attach, or has said that the volume is attached somewhere already. */
  async #follow(
    { volumeId, instanceId }: Slot,
    flight: Flight,
    wasAccepted: boolean,
    mission: Mission,
  ): Promise<Ending> {
    const nowMs = (): number => this.#clock.monotonicMs();
    for (let shownAtMs = nowMs(); ; ) {
      const lookup = await this.#port.poll(volumeId, mission.deadline);
      if (lookup === undefined) return "again";
      if (!lookup.ok) continue;
      const here = attachmentTo(instanceId, lookup);
      const isOurs = here !== undefined && here.device === (flight.device ?? here.device);
      if (
        isOurs &&
        here.state === "attached" &&
        (flight.device || (await this.#instanceAgrees(volumeId, here, mission)))
      ) {
        return { ok: true, value: { devicePath: here.device } };
      }
      if (isOurs && here.state === "attaching") {
        shownAtMs = nowMs();
        flight.attachingSinceMs ??= shownAtMs;
        // One that was offered may be mounted whatever reads say, unless EC2 has since accepted it as a new attach.
        const mayCancel = !mission.wasOffered || flight.device !== undefined;
        if (mayCancel && shownAtMs - flight.attachingSinceMs >= STUCK_MS) return { stuck: here };
      }
      const other =
        here || flight.device ? undefined : lookup.value.attachments.find(({ state }) => state !== "detaching");
      if (other && nowMs() - shownAtMs >= CONFLICT_MS) return inUse(volumeId, other);
      if (nowMs() - shownAtMs < LAG_MS) continue;
      if (!wasAccepted) flight.device = undefined;
      if (!wasAccepted || here) return "again";
      const advice = "if the volume is encrypted, check that mooring may use its KMS key";
      return failure(Code.Aborted, `EC2 accepted the attach of ${volumeId} and does not show it; ${advice}`);
    }
  }

  /** For an attach that another process made, whose name only the records can tell. */
  async #instanceAgrees(volumeId: string, { instanceId, device }: EbsAttachment, mission: Mission): Promise<boolean> {
    const devices = await this.#port.devices(instanceId, mission.deadline);
    return devices.ok && devices.value.get(device) === volumeId;
  }
}
