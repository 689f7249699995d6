import { type Json, type Pod, timestamp } from "../api/objects.ts";
import type { DriverPlan, VolumePlan } from "../story/story.ts";
import { AWS, attachmentName, type Disk, GCE, GCE_PREFIX, NAMESPACE, secretNameOf, ZONE } from "./disk.ts";
import type { Surroundings } from "./surroundings.ts";

const BINDER = "binder";
const PORTAL = "10.0.0.9:3260";

/** One way to reach a disk: a claim and its PersistentVolume, or a source written into the pod. */
export interface Volume {
  readonly plan: VolumePlan;
  readonly disk: Disk;
  readonly claimName: string | undefined;
  readonly pvName: string | undefined;
  /** The store's versions at which the PersistentVolume appeared and the claim was bound. */
  readonly pvVersion: number;
  claimVersion: number | undefined;
}

export type WithVolumes = Surroundings & { readonly volumes: Volumes };

/** Makes disks and their objects, and knows which disk every name stands for. */
export class Volumes {
  readonly disks: Disk[] = [];
  readonly all: Volume[] = [];
  readonly #world: Surroundings;
  readonly #byPod = new Map<string | undefined, readonly Volume[]>();
  readonly #byAttachmentName = new Map<string, Disk>();

  constructor(world: Surroundings) {
    this.#world = world;
  }

  provideAll(): void {
    for (const plan of this.#world.story.volumes) if (plan.form !== "ephemeral") this.provide(plan);
  }

  named(name: string): Volume | undefined {
    return this.all.findLast((volume) => volume.plan.name === name);
  }

  ofPod(pod: Pod): readonly Volume[] {
    return this.#byPod.get(pod.metadata.uid) ?? [];
  }

  diskOfAttachment(name: string): Disk | undefined {
    return this.#byAttachmentName.get(name);
  }

  /** An orphan's machine may have no Node, and its VolumeAttachment then bears a made-up name. */
  learnNodeName(nodeName: string): void {
    for (const disk of this.disks) this.#byAttachmentName.set(attachmentName(disk, nodeName), disk);
  }

  /** Whether the API objects lead from a pod to the disk right now. */
  resolves({ pvName, claimName, claimVersion }: Volume): boolean {
    if (pvName === undefined) return true;
    const { store } = this.#world.api;
    const claim = store.get("persistentvolumeclaims", `${NAMESPACE}/${claimName}`);
    return claimVersion !== undefined && claim !== undefined && store.get("persistentvolumes", pvName) !== undefined;
  }

  /** The entry for a pod's `spec.volumes`. */
  podSource(plan: VolumePlan, readOnly?: true): Json {
    if (plan.form === "ephemeral") return { name: plan.name, ephemeral: { volumeClaimTemplate: {} } };
    if (plan.form === "inline") return { name: plan.name, ...inTreeSource(plan) };
    return { name: plan.name, persistentVolumeClaim: { claimName: plan.name, ...(readOnly && { readOnly }) } };
  }

  /** Gives a new pod its volumes, making the ephemeral ones and binding late claims after a while. */
  assign(pod: Pod, plans: readonly VolumePlan[]): void {
    const volumes = plans.map((plan) => (plan.form === "ephemeral" ? this.provide(plan, pod) : this.named(plan.name)));
    this.#byPod.set(pod.metadata.uid, volumes as Volume[]);
    for (const volume of this.ofPod(pod)) {
      if (volume.claimVersion === undefined) this.#world.later(3_000, () => this.#bind(volume));
    }
  }

  /** Deletes what a pod owned, as the garbage collector and the provisioner do. */
  collect(pod: Pod): void {
    for (const { plan, claimName, pvName = "" } of this.ofPod(pod)) {
      if (plan.form !== "ephemeral") continue;
      this.#world.api.remove("persistentvolumeclaims", `${NAMESPACE}/${claimName}`, BINDER);
      this.#world.later(500, () => this.#world.api.remove("persistentvolumes", pvName, BINDER));
    }
  }

  addDisk(plan: VolumePlan, name: string, ours: boolean): Disk {
    const driver = this.#world.story.drivers.find((candidate) => candidate.name === plan.driver);
    const handle = handleOf(plan, name);
    const disk: Disk = {
      name,
      driver,
      handle,
      listedHandle: plan.driver === GCE ? `${GCE_PREFIX}/disks/${name}` : handle,
      uniqueName: driver ? `kubernetes.io/csi/${driver.name}^${handle}` : `kubernetes.io/${plan.driver}/${handle}`,
      sharedForReading: plan.sharedForReading,
      singleNode: !plan.multiNode && !plan.sharedForReading && (driver !== undefined || plan.form !== "inline"),
      ours,
      attachedTo: new Set(),
    };
    this.disks.push(disk);
    for (const node of this.#world.story.nodes) this.#byAttachmentName.set(attachmentName(disk, node), disk);
    return disk;
  }

  provide(plan: VolumePlan, owner?: Pod, ours = true): Volume {
    const { api } = this.#world;
    const name = owner ? `${plan.name}-${this.disks.length}` : plan.name;
    const disk = plan.sameDiskAs ? (this.named(plan.sameDiskAs) as Volume).disk : this.addDisk(plan, name, ours);
    if (plan.form === "inline") {
      return this.#keep({ plan, disk, claimName: undefined, pvName: undefined, pvVersion: 0, claimVersion: 0 });
    }
    const claimName = owner ? `${owner.metadata.name}-${plan.name}` : name;
    const ownerReferences = owner && [
      { kind: "Pod", name: owner.metadata.name, uid: owner.metadata.uid, controller: true },
    ];
    const metadata = { name: claimName, namespace: NAMESPACE, ownerReferences };
    const claim = api.add("persistentvolumeclaims", { metadata, spec: {}, status: { phase: "Pending" } }, BINDER);
    const claimRef = { namespace: NAMESPACE, name: claimName, uid: claim.metadata.uid };
    const inTree = plan.form === "in-tree" || !disk.driver;
    const annotations = {
      ...(inTree && disk.driver && { "pv.kubernetes.io/migrated-to": disk.driver.name }),
      ...(!ours && { "mooring/ignore": "true" }),
    };
    const source = disk.driver && !inTree ? csiSource(disk.driver, disk.handle) : inTreeSource(plan);
    const pv = {
      metadata: { name: `pv-${name}`, annotations, labels: { "topology.kubernetes.io/zone": ZONE } },
      spec: { accessModes: accessModesOf(disk), claimRef, ...source },
      status: { phase: "Bound", lastPhaseTransitionTime: timestamp(this.#world.clock.wallMs()) },
    };
    api.add("persistentvolumes", pv, BINDER);
    const volume = {
      plan,
      disk,
      claimName,
      pvName: `pv-${name}`,
      pvVersion: api.store.version,
      claimVersion: undefined,
    };
    if (plan.form !== "late-claim") this.#bind(volume);
    return this.#keep(volume);
  }

  #keep(volume: Volume): Volume {
    this.all.push(volume);
    return volume;
  }

  #bind(volume: Volume): void {
    const { api } = this.#world;
    const bound = { spec: { volumeName: volume.pvName }, status: { phase: "Bound" } };
    volume.claimVersion ??= api.store.version + 1;
    api.change("persistentvolumeclaims", `${NAMESPACE}/${volume.claimName}`, bound, BINDER);
  }
}

function accessModesOf({ singleNode, sharedForReading }: Disk): string[] {
  return sharedForReading ? ["ReadWriteOnce", "ReadOnlyMany"] : [singleNode ? "ReadWriteOnce" : "ReadWriteMany"];
}

function handleOf({ driver, form }: VolumePlan, name: string): string {
  if (driver === "iscsi") return `${PORTAL}:iqn.2026-01.example:${name}:0`;
  if (driver === "fc") return `[wwid-${name}]`;
  if (driver !== GCE) return `vol-${name}`;
  if (form === "inline") return `projects/UNSPECIFIED/zones/UNSPECIFIED/disks/${name}`;
  return form === "in-tree" ? `projects/UNSPECIFIED/zones/${ZONE}/disks/${name}` : `${GCE_PREFIX}/disks/${name}`;
}

function csiSource(driver: DriverPlan, volumeHandle: string): Json {
  const secret = driver.needsSecret && {
    controllerPublishSecretRef: { namespace: NAMESPACE, name: secretNameOf(driver) },
  };
  return { csi: { driver: driver.name, volumeHandle, fsType: "ext4", ...secret } };
}

function inTreeSource(plan: VolumePlan): Json {
  const name = plan.sameDiskAs ?? plan.name;
  switch (plan.driver) {
    case AWS:
      return { awsElasticBlockStore: { volumeID: `aws://us-east-1a/vol-${name}`, fsType: "ext4" } };
    case GCE:
      return { gcePersistentDisk: { pdName: name, fsType: "ext4" } };
    case "iscsi":
      return { iscsi: { targetPortal: PORTAL, iqn: `iqn.2026-01.example:${name}`, lun: 0 } };
    case "fc":
      return { fc: { wwids: [`wwid-${name}`] } };
    default:
      throw new Error(`driver ${plan.driver} has no in-tree form`);
  }
}
