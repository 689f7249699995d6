// Looks up EBS volumes, with as much of their instances as tells a root volume from the others.
import { Code } from "../../core/attachment/calls.ts";
import { ebsAttachments, ebsDisk, ebsVolumeId } from "../../core/evidence/clouds/aws.ts";
import type { DiskReading } from "../../core/evidence/provider.ts";
import type { Random } from "../../util/clock.ts";
import { chunks } from "../../util/collections.ts";
import type { ReadContext } from "../cloud/caller.ts";
import { failure, unreadDisk } from "../cloud/outcome.ts";
import { areIds, type Ec2Api, MAX_IDS } from "./api.ts";
import type { Instances, Lookup } from "./instances.ts";
import type { VolumeLookup } from "./port.ts";

const MISSING: VolumeLookup = {
  ok: true,
  value: { reading: { state: "missing" }, attachments: [], allowsSeveral: false },
};

export function readingOf(lookup: VolumeLookup): DiskReading {
  return lookup.ok ? lookup.value.reading : unreadDisk(lookup);
}

export class Volumes {
  readonly #api: Ec2Api;
  readonly #instances: Instances;
  readonly #random: Random;

  constructor(api: Ec2Api, instances: Instances, random: Random) {
    this.#api = api;
    this.#instances = instances;
    this.#random = random;
  }

  /** Answers for every handle. */
  async lookUp(handles: readonly string[], context: ReadContext): Promise<ReadonlyMap<string, VolumeLookup>> {
    const batches = chunks([...new Set(handles.flatMap((handle) => ebsVolumeId(handle) ?? []))], MAX_IDS);
    // Start at a random batch, so that sweeps that run out of time do not always miss the same disks.
    batches.push(...batches.splice(0, Math.floor(this.#random() * batches.length)));
    const answers = new Map<string, VolumeLookup>();
    const holders = new Map<string, Promise<ReadonlyMap<string, Lookup>>>();
    await Promise.all(batches.map((ids) => this.#readBatch(ids, context, holders, answers)));
    const notEbs = failure(Code.InvalidArgument, "the handle is not an EBS volume's ID");
    return new Map(handles.map((handle) => [handle, answers.get(ebsVolumeId(handle) ?? "") ?? notEbs]));
  }

  /** `holders` has the instances that this read has already asked about, so that its batches do not ask again. */
  async #readBatch(
    ids: readonly string[],
    context: ReadContext,
    holders: Map<string, Promise<ReadonlyMap<string, Lookup>>>,
    answers: Map<string, VolumeLookup>,
  ): Promise<void> {
    if (!areIds(ids)) return;
    const outcome = await this.#api.volumes(ids, context);
    for (const id of ids) answers.set(id, outcome.ok ? MISSING : outcome);
    if (!outcome.ok) return;

    for (const volume of outcome.value) {
      for (const { instanceId } of ebsAttachments(volume))
        this.#instances.hintZone(instanceId, volume.AvailabilityZone);
    }
    // Only an instance's record tells which volume is its root.
    const lacksRootDevice = (id: string): boolean => id !== "" && this.#instances.rootDevice(id) === undefined;
    const attached = outcome.value.flatMap(ebsAttachments).map(({ instanceId }) => instanceId);
    const unasked = [...new Set(attached)].filter((id) => lacksRootDevice(id) && !holders.has(id));
    const asking = this.#instances.lookUp(unasked, context);
    for (const id of unasked) holders.set(id, asking);

    for (const volume of outcome.value) {
      const attachments = ebsAttachments(volume);
      let failed: VolumeLookup | undefined;
      for (const { instanceId } of attachments) {
        const holder = lacksRootDevice(instanceId) ? (await holders.get(instanceId))?.get(instanceId) : undefined;
        if (holder?.ok === false) failed = holder;
      }
      const reading = ebsDisk(volume, (id) => this.#instances.rootDevice(id));
      const value = { reading, attachments, allowsSeveral: volume.MultiAttachEnabled === true };
      if (volume.VolumeId) answers.set(volume.VolumeId, failed ?? { ok: true, value });
    }
  }
}
