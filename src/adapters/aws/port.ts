import type { EbsAttachment } from "../../core/evidence/clouds/aws.ts";
import type { DiskReading } from "../../core/evidence/provider.ts";
import type { Deadline } from "../cloud/deadline.ts";
import type { VolumeTask } from "../cloud/native.ts";
import type { Outcome } from "../cloud/outcome.ts";

export type VolumeLookup = Outcome<{
  readonly reading: DiskReading;
  readonly attachments: readonly EbsAttachment[];
  /** Multi-Attach is enabled. */
  readonly allowsSeveral: boolean;
}>;

export interface EbsTarget {
  readonly volumeId: string;
  readonly instanceId: string;
  /** Empty for whichever it has. */
  readonly device: string;
}

/** What native attach needs of EC2. A failure's `reason` is EC2's error code. The simulator has its own. */
export interface Ec2Port {
  attach(target: EbsTarget, task: VolumeTask): Promise<Outcome<unknown>>;
  detach(target: EbsTarget, task: VolumeTask): Promise<Outcome<unknown>>;
  volume(volumeId: string, deadline: Deadline): Promise<VolumeLookup>;
  /** The same, from the next poll of everything in progress. Undefined if the time runs out first. */
  poll(volumeId: string, deadline: Deadline): Promise<VolumeLookup | undefined>;
  /** The instance's volumes by device name. Empty when it is not found. */
  devices(instanceId: string, deadline: Deadline): Promise<Outcome<ReadonlyMap<string, string>>>;
}
