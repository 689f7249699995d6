// Connects `EbsAttacher` to the real EC2.
import type { StorageDriver } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import { ebsVolumeId, isInstanceId } from "../../core/evidence/clouds/aws.ts";
import type { DetachRequest } from "../../core/volumes/driver.ts";
import { EBS_DRIVER } from "../../core/volumes/identity.ts";
import type { Clock } from "../../util/clock.ts";
import type { Deadline } from "../cloud/deadline.ts";
import { nativeDriver, type VolumeTask } from "../cloud/native.ts";
import { failure, noAnswer, type Outcome } from "../cloud/outcome.ts";
import { Poller } from "../cloud/poller.ts";
import { ReadBatcher } from "../cloud/read-batcher.ts";
import type { Ec2Api } from "./api.ts";
import { EbsAttacher } from "./attacher.ts";
import type { Instances, Lookup } from "./instances.ts";
import type { Ec2Port, VolumeLookup } from "./port.ts";
import type { Volumes } from "./volumes.ts";

interface NativeParts {
  readonly api: Ec2Api;
  readonly instances: Instances;
  readonly volumes: Volumes;
  readonly disks: ReadBatcher<VolumeLookup>;
  readonly lifetime: Deadline;
  readonly clock: Clock;
}

function portOf({ api, instances, volumes, disks, lifetime }: NativeParts): Ec2Port {
  const poller = new Poller(lifetime, (ids, deadline) => volumes.lookUp(ids, { priority: "urgent", deadline }));
  const machines = new ReadBatcher<Lookup>(lifetime, {
    sweeps: false,
    failureDomainOf: (id) => instances.zoneOf(id) ?? "",
    read: (ids, context) => instances.lookUp(ids, context),
  });
  return {
    attach: (target, task) => api.attachInTurn(target, task),
    detach: (target, task) => api.detachInTurn(target, task),
    volume: async (id, deadline) => (await disks.readOne(id, deadline)) ?? noAnswer("EC2"),
    poll: (id, deadline) => poller.next(id, deadline),
    async devices(id, deadline) {
      const lookup = (await machines.readOne(id, deadline)) ?? noAnswer("EC2");
      if (!lookup.ok) return lookup;
      const mappings = lookup.value?.BlockDeviceMappings ?? [];
      const withPrefix = (name: string): string => (name.startsWith("/dev/") ? name : `/dev/${name}`);
      return {
        ok: true,
        value: new Map(mappings.map(({ DeviceName = "", Ebs }) => [withPrefix(DeviceName), Ebs?.VolumeId ?? ""])),
      };
    },
  };
}

export function nativeEbs(parts: NativeParts): StorageDriver {
  const attacher = new EbsAttacher(portOf(parts), parts.clock);
  const checked =
    <Request extends DetachRequest, Value>(call: (request: Request, task: VolumeTask) => Promise<Outcome<Value>>) =>
    async (request: Request, task: VolumeTask): Promise<Outcome<Value>> => {
      const handle = ebsVolumeId(request.handle);
      if (handle !== undefined && isInstanceId(request.nodeId)) return call({ ...request, handle }, task);
      return failure(Code.InvalidArgument, "--native-attach needs the IDs of one EBS volume and one EC2 instance");
    };
  return nativeDriver(
    { name: EBS_DRIVER, address: "EC2's API (--native-attach)", publishesReadOnly: false },
    { attach: checked(attacher.attach.bind(attacher)), detach: checked(attacher.detach.bind(attacher)) },
    parts.lifetime,
  );
}
