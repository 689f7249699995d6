// A model of Kubernetes' own attach/detach controller, for a guard to run beside. It decides from memory, verifies each
// minute, and forces a detach on the out-of-service taint or after six minutes. It never restarts, and its view never lags.

import type { VolumeAttachment } from "../api/objects.ts";
import { MINUTE, SECOND } from "../clock.ts";
import { refusesCreation, refusesDeletion } from "./admission.ts";
import { attachmentName, type Disk, needsReport } from "./disk.ts";
import { isOutOfService, isReady, reportsAttached, reportsInUse } from "./machine.ts";
import { wantsVolumes } from "./pods.ts";
import type { Volume, WithVolumes } from "./volumes.ts";

export const STOCK = "stock";
const TICK_MS = 10 * SECOND;
const OPERATION_MS = 2 * MINUTE;
const FORCE_DETACH_MS = 6 * MINUTE;

interface Belief {
  readonly disk: Disk;
  readonly nodeName: string;
  /** `uncertain` follows a failed operation, and keeps no other node out. */
  state: "attaching" | "attached" | "detaching" | "uncertain";
  sinceMs: number;
  unwantedSinceMs: number | undefined;
  /** As last seen, which is what counts once the Node is deleted. */
  inUse: boolean;
}

/** Creates the object, if it is not there, and leaves the rest to the driver's attacher. */
export function askToAttach({ api }: WithVolumes, { disk, pvName }: Volume, nodeName: string): boolean {
  const name = attachmentName(disk, nodeName);
  if (!disk.driver || api.store.get("volumeattachments", name)) return false;
  const csi = { driver: disk.driver.name, volumeHandle: disk.handle, fsType: "ext4" };
  const source = pvName
    ? { persistentVolumeName: pvName }
    : { inlineVolumeSpec: { accessModes: ["ReadWriteOnce"], csi } };
  const spec = { attacher: disk.driver.name, nodeName, source };
  if (refusesCreation(api.store, spec)) return false;
  api.add("volumeattachments", { metadata: { name }, spec, status: { attached: false } }, STOCK);
  return true;
}

/** Kubernetes' own attach/detach controller, for a guard to run beside. It decides from memory, by node name. */
export class StockController {
  readonly #world: WithVolumes;
  readonly #beliefs = new Set<Belief>();

  constructor(world: WithVolumes) {
    this.#world = world;
    const reconcileSoon = world.debounce(STOCK, 500, () => this.#reconcile());
    world.api.store.observe(({ resource }) => {
      if (resource !== "leases" && resource !== "events") reconcileSoon();
    });
    this.#tick();
  }

  get #hasStopped(): boolean {
    const { clock, story } = this.#world;
    return story.switchover !== undefined && clock.monotonicMs() >= story.switchover.atMs;
  }

  #tick(): void {
    const { clock } = this.#world;
    if (this.#hasStopped) return;
    if (clock.monotonicMs() % MINUTE === 0) this.#verify();
    this.#reconcile();
    clock.after(TICK_MS, () => this.#tick());
  }

  /** It has no handlers for VolumeAttachments, so only this shows it that one has gone. */
  #verify(): void {
    for (const belief of this.#beliefs) {
      if (belief.state !== "attached" || !belief.disk.driver || this.#attachmentOf(belief)?.status?.attached) continue;
      this.#beliefs.delete(belief);
    }
  }

  #reconcile(): void {
    if (this.#hasStopped) return;
    const { api, volumes } = this.#world;
    const wants = api.store
      .all("pods")
      .filter((pod) => wantsVolumes(pod) && api.store.get("nodes", pod.spec.nodeName ?? ""))
      .flatMap((pod) => volumes.ofPod(pod).map((volume) => ({ volume, nodeName: pod.spec.nodeName ?? "" })));

    for (const belief of this.#beliefs) {
      const want = wants.find(({ volume, nodeName }) => volume.disk === belief.disk && nodeName === belief.nodeName);
      const node = api.store.get("nodes", belief.nodeName);
      if (node) belief.inUse = reportsInUse(node, belief.disk);
      belief.unwantedSinceMs = want ? undefined : (belief.unwantedSinceMs ?? this.#world.clock.monotonicMs());
      if (belief.state === "attaching" || belief.state === "detaching") this.#await(belief);
      else if (!want) this.#release(belief);
    }
    for (const { volume, nodeName } of wants) {
      if (needsReport(volume.disk) && volumes.resolves(volume)) this.#attach(volume, nodeName);
    }
    for (const { metadata } of api.store.all("nodes")) this.#report(metadata.name);
  }

  #attach(volume: Volume, nodeName: string): void {
    const { disk } = volume;
    const others = [...this.#beliefs].filter((belief) => belief.disk === disk);
    if (others.some((other) => other.state !== "uncertain" && (disk.singleNode || other.nodeName === nodeName))) return;
    const known = others.find((other) => other.nodeName === nodeName);
    const belief = known ?? { disk, nodeName, state: "uncertain", sinceMs: 0, unwantedSinceMs: undefined, inUse: true };
    this.#beliefs.add(belief);
    this.#enter(belief, disk.driver ? "attaching" : "attached");
    askToAttach(this.#world, volume, nodeName);
    if (disk.driver && !this.#attachmentOf(belief)) this.#enter(belief, "uncertain");
  }

  #await(belief: Belief): void {
    const attachment = this.#attachmentOf(belief);
    const { attached, attachError, detachError } = attachment?.status ?? {};
    const isLate = this.#world.clock.monotonicMs() - belief.sinceMs >= OPERATION_MS;
    if (belief.state === "detaching") {
      if (!attachment) this.#beliefs.delete(belief);
      else if (detachError || isLate) this.#enter(belief, "uncertain");
    } else if (!attachment || attachment.metadata.deletionTimestamp) this.#enter(belief, "uncertain");
    else if (attached) this.#enter(belief, "attached");
    else if (attachError || isLate) this.#enter(belief, "uncertain");
  }

  #release(belief: Belief): void {
    const { api, clock } = this.#world;
    const node = api.store.get("nodes", belief.nodeName);
    const hasTimedOut =
      clock.monotonicMs() - (belief.unwantedSinceMs ?? 0) >= FORCE_DETACH_MS && !(node && isReady(node));
    if (belief.inUse && !hasTimedOut && !(node && isOutOfService(node))) return;
    const attachment = this.#attachmentOf(belief);
    if (attachment?.metadata.deletionTimestamp && belief.state === "uncertain") return;
    this.#enter(belief, "detaching");
    this.#report(belief.nodeName);
    if (attachment && refusesDeletion(api.store, attachment)) this.#enter(belief, "uncertain");
    else if (attachment) api.remove("volumeattachments", attachment.metadata.name, STOCK);
    else this.#beliefs.delete(belief);
  }

  #report(nodeName: string): void {
    const { api } = this.#world;
    const node = api.store.get("nodes", nodeName);
    const disks = [...this.#beliefs].flatMap((belief) =>
      belief.nodeName === nodeName && belief.state === "attached" ? [belief.disk] : [],
    );
    const isSaid =
      (node?.status.volumesAttached?.length ?? 0) === disks.length &&
      disks.every((disk) => reportsAttached(node, disk));
    const volumesAttached = disks.map(({ uniqueName }) => ({ name: uniqueName, devicePath: "" }));
    if (!isSaid) api.change("nodes", nodeName, { status: { volumesAttached } }, STOCK);
  }

  #enter(belief: Belief, state: Belief["state"]): void {
    belief.state = state;
    belief.sinceMs = this.#world.clock.monotonicMs();
  }

  #attachmentOf({ disk, nodeName }: Belief): VolumeAttachment | undefined {
    return this.#world.api.store.get("volumeattachments", attachmentName(disk, nodeName));
  }
}
