import type { Provider } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import {
  AWS_COVERAGE,
  ebsVolumeId,
  ec2Power,
  INSTANCE_NOT_FOUND,
  isInstanceId,
} from "../../core/evidence/clouds/aws.ts";
import { unknownPower } from "../../core/evidence/clouds/common.ts";
import type { PowerReading } from "../../core/evidence/provider.ts";
import type { DetachRequest } from "../../core/volumes/driver.ts";
import { Gatherer } from "../cloud/batches.ts";
import { Deadline } from "../cloud/deadline.ts";
import { DONE, failure, noAnswer, type Outcome, type Surroundings } from "../cloud/outcome.ts";
import { Ec2Api, MAX_IDS } from "./api.ts";
import { Instances, type Lookup } from "./instances.ts";
import { nativeEbs } from "./native.ts";
import type { VolumeLookup } from "./port.ts";
import { isLeaving } from "./release.ts";
import { readingOf, Volumes } from "./volumes.ts";

/** Credentials, region and endpoint are the SDK's standard ones. Throws ProviderSetupError without a region. */
export async function openAws(clusterId: string, surroundings: Surroundings): Promise<Provider> {
  const api = new Ec2Api(surroundings);
  await api.checkRegion();
  const lifetime = new Deadline(surroundings.clock);
  const instances = new Instances(api, surroundings.clock);
  const volumes = new Volumes(api, instances, surroundings.random);
  const machines = new Gatherer<PowerReading>(lifetime, {
    sweeps: false,
    fateOf: (key) => instances.zoneOf(key) ?? "",
    async read(keys, errand) {
      const found = await instances.lookUp(keys.filter(isInstanceId), errand);
      return new Map(keys.map((key) => [key, powerOf(key, found.get(key), clusterId)]));
    },
  });
  const disks = new Gatherer<VolumeLookup>(lifetime, {
    sweeps: true,
    fateOf: () => "",
    read: (handles, errand) => volumes.lookUp(handles, errand),
  });

  return {
    name: "aws",
    driver: AWS_COVERAGE.driver,
    machineKey(clues) {
      const key = AWS_COVERAGE.machineKey(clues);
      if (key !== undefined) instances.hintZone(key, /^aws:\/\/\/([^/]+)\//.exec(clues.providerId)?.[1]);
      return key;
    },
    readPower: (keys, { timeoutMs }) => machines.read(keys, timeoutMs),
    disks: {
      // Two calls at a time, and half of what EC2 allows the whole account.
      sweepPace: { disks: 2 * MAX_IDS, everyMs: 200 },
      async read(handles, { timeoutMs }) {
        const found = await disks.read(handles, timeoutMs);
        return new Map([...found].map(([handle, lookup]) => [handle, readingOf(lookup)]));
      },
      detach: (request, { timeoutMs }) =>
        lifetime.within(timeoutMs, (deadline) => {
          const lookUp = async (): Promise<VolumeLookup> =>
            (await deadline.race(disks.read([request.handle], timeoutMs)))?.get(request.handle) ?? noAnswer("EC2");
          return detach(request, lookUp, api, deadline);
        }),
    },
    native: nativeEbs({ api, instances, volumes, disks, lifetime, clock: surroundings.clock }),
    close(): void {
      lifetime.end();
      api.close();
    },
  };
}

function powerOf(key: string, lookup: Lookup | undefined, clusterId: string): PowerReading {
  if (lookup === undefined) return unknownPower(`${key} is not the ID of one EC2 instance`);
  if (!lookup.ok) return unknownPower(lookup.message);
  return lookup.value === undefined ? INSTANCE_NOT_FOUND : ec2Power(lookup.value, clusterId);
}

/** It reads first, since EC2 takes the root volume from a stopped instance as readily as any other. */
async function detach(
  { handle, nodeId }: DetachRequest,
  lookUp: () => Promise<VolumeLookup>,
  api: Ec2Api,
  deadline: Deadline,
): Promise<Outcome<undefined>> {
  const volumeId = ebsVolumeId(handle);
  if (volumeId === undefined || !isInstanceId(nodeId)) {
    return failure(Code.InvalidArgument, "a detach must name one EBS volume and one EC2 instance");
  }
  const before = await lookUp();
  if (!before.ok) return before;
  const { reading, attachments } = before.value;
  if (reading.state === "missing") return failure(Code.NotFound, `EC2 has no ${volumeId} in this region and account`);
  if (reading.state === "unknown") return failure(Code.FailedPrecondition, `not detached: ${reading.detail}`);
  const here = attachments.find(({ instanceId }) => instanceId === nodeId);
  if (here === undefined || isLeaving(here)) return DONE;

  const outcome = await api.detach(volumeId, nodeId, here.device, deadline);
  if (outcome.ok || outcome.reason === "InvalidAttachment.NotFound") return DONE;
  if (outcome.reason !== "IncorrectState") return outcome;
  // This one code stands both for "already free" and for refusals.
  const after = await lookUp();
  const isFound = after.ok && after.value.reading.state === "found";
  const stays = !isFound || after.value.attachments.some((each) => each.instanceId === nodeId && !isLeaving(each));
  return stays ? outcome : DONE;
}
