// What real CSI drivers answer, for the simulator and the lab to play. Codes and behaviour are from each driver's
// source, and none was run. Most messages are paraphrased.
import { Code } from "../../core/attachment/calls.ts";

export interface Refusal {
  readonly code: number;
  readonly message: string;
}

export interface DriverProfile {
  readonly driver: string;
  /** To a publish, when it cannot find the machine. Undefined is OK. */
  readonly machineMissing: Refusal | undefined;
  /** To a publish of a single-node disk that another machine has. */
  readonly heldElsewhere: Refusal | "steal" | "allow";
  /** To any call, when it is throttled or not ready and so has not looked at the disk. */
  readonly turnedAway: Refusal;
  /** Whether an unpublish ends the old machine's access to a block volume. */
  readonly cutsOff: boolean;
  readonly listsFirstNodeOnly?: true;
}

const notFound = (message: string): Refusal => ({ code: Code.NotFound, message });
const internal = (message: string): Refusal => ({ code: Code.Internal, message });
const unmet = (message: string): Refusal => ({ code: Code.FailedPrecondition, message });

const TABLE = {
  ebs: {
    driver: "ebs.csi.aws.com",
    machineMissing: notFound("Volume not found"),
    heldElsewhere: internal("Could not attach volume: api error VolumeInUse"),
    turnedAway: notFound("Volume not found"),
    cutsOff: true,
  },
  gce: {
    driver: "pd.csi.storage.gke.io",
    machineMissing: notFound("Could not find instance"),
    heldElsewhere: { code: Code.InvalidArgument, message: "Failed to Attach: RESOURCE_IN_USE_BY_ANOTHER_RESOURCE" },
    turnedAway: {
      code: Code.ResourceExhausted,
      message: "ControllerPublish not permitted on node due to backoff condition",
    },
    cutsOff: true,
  },
  azure: {
    driver: "disk.csi.azure.com",
    machineMissing: notFound("failed to get azure instance id for node"),
    heldElsewhere: "steal",
    turnedAway: notFound("Volume not found, failed with error: RESPONSE 503"),
    cutsOff: true,
  },
  cinder: {
    driver: "cinder.csi.openstack.org",
    machineMissing: notFound("Instance not found"),
    heldElsewhere: internal("Attach Volume failed: Invalid volume: status must be available"),
    turnedAway: internal("get volume failed: the service is overloaded"),
    cutsOff: true,
  },
  hetzner: {
    driver: "csi.hetzner.cloud",
    machineMissing: notFound("failed to publish volume: server not found"),
    heldElsewhere: unmet("failed to publish volume: volume is attached"),
    turnedAway: internal("failed to publish volume: limit of 3600 requests per hour reached"),
    cutsOff: true,
  },
  digitalocean: {
    driver: "dobs.csi.digitalocean.com",
    machineMissing: notFound("droplet does not exist"),
    heldElsewhere: unmet("volume is attached to the wrong droplet"),
    turnedAway: { code: Code.Unknown, message: "GET /v2/volumes: 429 Too many requests" },
    cutsOff: true,
  },
  vsphere: {
    driver: "csi.vsphere.vmware.com",
    machineMissing: internal("failed to find VirtualMachine for node"),
    heldElsewhere: internal("failed to attach disk: The resource 'volume' is in use"),
    turnedAway: internal("failed to connect to vCenter"),
    cutsOff: true,
    listsFirstNodeOnly: true,
  },
  longhorn: {
    driver: "driver.longhorn.io",
    machineMissing: notFound("node not found"),
    heldElsewhere: { code: Code.DeadlineExceeded, message: "volume failed to attach to node in time" },
    turnedAway: notFound("node not found"),
    cutsOff: false,
  },
  trident: {
    driver: "csi.trident.netapp.io",
    machineMissing: notFound("node was not found"),
    heldElsewhere: "allow",
    turnedAway: unmet("Trident is initializing, please try again later"),
    cutsOff: false,
  },
  linstor: {
    driver: "linstor.csi.linbit.com",
    machineMissing: notFound("node is not online"),
    heldElsewhere: "allow",
    turnedAway: notFound("node is not online"),
    cutsOff: false,
  },
  ceph: {
    driver: "rbd.csi.ceph.com",
    machineMissing: undefined,
    heldElsewhere: "allow",
    turnedAway: { code: Code.Aborted, message: "an operation with the given Volume ID already exists" },
    cutsOff: false,
  },
} as const satisfies Record<string, DriverProfile>;

export type ProfileName = keyof typeof TABLE;
export const PROFILES: Readonly<Record<ProfileName, DriverProfile>> = TABLE;
export const PROFILE_NAMES = Object.keys(TABLE) as ProfileName[];
