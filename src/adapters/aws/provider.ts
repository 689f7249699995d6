import type { Provider } from "../../controller/ports/storage.ts";
import { ALWAYS } from "../../controller/ports/storage.ts";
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
import { Deadline } from "../cloud/deadline.ts";
import { DONE, failure, noAnswer, type Outcome, type ProviderEnv, unreadPower } from "../cloud/outcome.ts";
import { ReadBatcher } from "../cloud/read-batcher.ts";
import { Ec2Api, MAX_IDS } from "./api.ts";
import { Instances, type Lookup } from "./instances.ts";
import { nativeEbs } from "./native.ts";
import type { EbsTarget, VolumeLookup } from "./port.ts";
import { ec2PowerSwitch } from "./power-switch.ts";
import { attachmentTo, isLeaving, refusalToDetach } from "./release.ts";
import { readingOf, Volumes } from "./volumes.ts";

/** Credentials, region and endpoint are the SDK's standard ones. Throws UsageError without a region. */
export async function openAws(clusterId: string, env: ProviderEnv): Promise<Provider> {
  const api = new Ec2Api(env);
  const awsRegion = await api.region();
  const lifetime = new Deadline(env.clock);
  const instances = new Instances(api, env.clock);
  const volumes = new Volumes(api, instances, env.random);
  const machines = new ReadBatcher<PowerReading>(lifetime, {
    sweeps: false,
    failureDomainOf: (key) => instances.zoneOf(key) ?? "",
    async read(keys, context) {
      const found = await instances.lookUp(keys.filter(isInstanceId), context);
      return new Map(keys.map((key) => [key, powerOf(key, found.get(key), clusterId)]));
    },
  });
  const disks = new ReadBatcher<VolumeLookup>(lifetime, {
    sweeps: true,
    failureDomainOf: () => "",
    read: (handles, context) => volumes.lookUp(handles, context),
  });

  return {
    name: "aws",
    address: { awsRegion, awsProfile: process.env.AWS_PROFILE },
    driver: AWS_COVERAGE.driver,
    machineKey(clues) {
      const key = AWS_COVERAGE.machineKey(clues);
      if (key !== undefined) instances.hintZone(key, /^aws:\/\/\/([^/]+)\//.exec(clues.providerId)?.[1]);
      return key;
    },
    powerSwitch: ec2PowerSwitch(api, instances, clusterId, lifetime),
    rehearse: (change, { machineKey, handle }, { timeoutMs }) =>
      lifetime.within(timeoutMs, (deadline) => api.dryRun(change, machineKey, ebsVolumeId(handle) ?? "", deadline)),
    readPower: (keys, { timeoutMs }) => machines.read(keys, timeoutMs),
    disks: {
      // Two calls at a time, and half of what EC2 allows the whole account.
      sweepPace: { disks: 2 * MAX_IDS, everyMs: 200 },
      async unattached(most, { timeoutMs }) {
        const found = await lifetime.within(timeoutMs, (deadline) =>
          api.availableVolumes(most, { priority: "bulk", deadline }),
        );
        const ids = found.ok ? new Set(found.value) : undefined;
        return ids && ((handle) => ids.has(ebsVolumeId(handle) ?? ""));
      },
      async read(handles, { timeoutMs }) {
        const found = await disks.read(handles, timeoutMs);
        return new Map([...found].map(([handle, lookup]) => [handle, readingOf(lookup)]));
      },
      detach: (request, { timeoutMs, maySend = ALWAYS }) =>
        lifetime.within(timeoutMs, (deadline) => {
          const lookUp = async (): Promise<VolumeLookup> =>
            (await disks.readOne(request.handle, deadline, timeoutMs)) ?? noAnswer("EC2");
          return detach(request, lookUp, (target) => api.detach(target, deadline, maySend));
        }),
    },
    native: nativeEbs({ api, instances, volumes, disks, lifetime, clock: env.clock }),
    close(): void {
      lifetime.end();
      api.close();
    },
  };
}

function powerOf(key: string, lookup: Lookup | undefined, clusterId: string): PowerReading {
  if (lookup === undefined) return unknownPower(`${key} is not the ID of one EC2 instance`);
  if (!lookup.ok) return unreadPower(lookup);
  return lookup.value === undefined ? INSTANCE_NOT_FOUND : ec2Power(lookup.value, clusterId);
}

/** A detach beside the CSI driver. It is done once EC2 has accepted it, where native attach waits for its end. */
async function detach(
  { handle, nodeId }: DetachRequest,
  lookUp: () => Promise<VolumeLookup>,
  send: (target: EbsTarget) => Promise<Outcome<unknown>>,
): Promise<Outcome<undefined>> {
  const volumeId = ebsVolumeId(handle);
  if (volumeId === undefined || !isInstanceId(nodeId)) {
    return failure(Code.InvalidArgument, "a detach must name one EBS volume and one EC2 instance");
  }
  const before = await lookUp();
  const refusal = refusalToDetach(volumeId, before);
  if (refusal) return refusal;
  const here = attachmentTo(nodeId, before);
  if (here === undefined || isLeaving(here)) return DONE;

  const outcome = await send({ volumeId, instanceId: nodeId, device: here.device });
  if (outcome.ok || outcome.reason === "InvalidAttachment.NotFound") return DONE;
  if (outcome.reason !== "IncorrectState") return outcome;
  // IncorrectState stands both for "already detached" and for refusals, so only a new read can tell.
  const after = await lookUp();
  const isFound = after.ok && after.value.reading.state === "found";
  const stays = !isFound || after.value.attachments.some((each) => each.instanceId === nodeId && !isLeaving(each));
  return stays ? outcome : DONE;
}
