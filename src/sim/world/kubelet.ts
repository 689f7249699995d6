import { keyOf, type Pod } from "../api/objects.ts";
import { MINUTE } from "../clock.ts";
import type { Dice } from "../dice.ts";
import type { Step } from "../story/story.ts";
import { attachmentName, type Disk, needsAttachmentObject, needsProvider, needsReport } from "./disk.ts";
import { HEARTBEAT_MS, hasHeartbeats, renewLease } from "./heartbeats.ts";
import { isConnected, type Machine, reportsAttached } from "./machine.ts";
import { registerDrivers, registerNode, reportStatus } from "./node-object.ts";
import { hasFinished, isRunning } from "./pods.ts";
import type { WithVolumes } from "./volumes.ts";

const KUBELET = "kubelet";
/** The longest backoff of a write that was dropped. */
const MARKED_AGAIN_MS = 5 * MINUTE;

interface LocalPod {
  readonly object: Pod;
  readonly disks: Set<Disk>;
  state: "waiting" | "running" | "stopping" | "stopped";
}

interface LocalDisk {
  state: "waiting" | "mounting" | "mounted" | "unmounting";
  /** Whether the API server has accepted a status that lists it in use. */
  reported: boolean;
  /** Found in a pod's directory at a start, which spares it the wait for its `volumesAttached` entry. */
  isReconstructed?: true;
  /** That entry was missing at the start, so it is listed in use only while a pod needs it. */
  isUnlisted?: boolean;
}

/** Follows the real handshake, with time passing between any two steps of it. */
export class Kubelet {
  readonly machine: Machine;
  /** While above zero, no unmount succeeds. */
  jams = 0;
  /** It cannot unmount these, for want of their vol_data.json. */
  readonly lostData = new Set<Disk>();
  readonly #world: WithVolumes;
  readonly #dice: Dice;
  readonly #pods = new Map<string | undefined, LocalPod>();
  readonly #disks = new Map<Disk, LocalDisk>();
  /** The volumes whose pods' directories have outlived a loss of power, by pod UID. */
  readonly #leftBehind = new Map<string | undefined, ReadonlySet<Disk>>();
  #boots = 0;
  #registeredInBoot: number | undefined;
  #losesStaged = false;
  #registered = false;
  #syncDue = false;
  #statusDue = false;

  constructor(world: WithVolumes, machine: Machine) {
    this.#world = world;
    this.machine = machine;
    this.#dice = world.dice.fork(machine.id);
    if (hasHeartbeats(world.story)) this.#beatAfter(this.#dice.between(1, HEARTBEAT_MS));
  }

  /** A kubelet registers its Node when it starts, and never again. */
  restart(): void {
    this.#registered = false;
    this.poke();
  }

  get bootId(): string {
    return `boot-${this.machine.id}-${this.#boots}`;
  }

  /** Not so of a mount that no pod needs and that it does not list: all that it will do with that is unmount it. */
  uses(disk: Disk): boolean {
    const local = this.#disks.get(disk);
    return local?.state === "mounted" && (!local.isUnlisted || this.#needed().has(disk));
  }

  /** A new process finds its volumes through its pods' directories, and so loses track of those that are only staged. */
  restartBeforeUnstaging(): void {
    this.#losesStaged = true;
    this.restart();
  }

  losePower(): void {
    this.lostData.clear();
    this.#boots++;
    for (const [uid, { state, disks }] of this.#pods) if (state === "running") this.#leftBehind.set(uid, disks);
    this.#pods.clear();
    this.#disks.clear();
    this.machine.mounts.clear();
    this.machine.handMounts.clear();
    this.#syncDue = this.#statusDue = false;
  }

  /** Ends a pod's containers, as if their work were done. */
  finish(pod: Pod): void {
    const local = this.#pods.get(pod.metadata.uid);
    if (local?.state === "running") this.#stop(local);
  }

  poke(): void {
    if (this.#syncDue || this.machine.power !== "on") return;
    this.#syncDue = true;
    this.#step(() => {
      this.#syncDue = false;
      if (isConnected(this.machine)) this.#syncWithApi();
      this.#syncDisks();
    });
  }

  #beatAfter(delayMs: number): void {
    this.#world.clock.after(delayMs, () => {
      if (isConnected(this.machine)) renewLease(this.#world, this.machine);
      this.#beatAfter(HEARTBEAT_MS);
    });
  }

  #step(run: () => void): void {
    const boots = this.#boots;
    this.#world.later(this.#dice.spread(1, this.#world.story.kubeletMs ?? 200), () => boots === this.#boots && run());
  }

  #syncWithApi(): void {
    if (!this.#registered) {
      this.#registered = true;
      if (hasHeartbeats(this.#world.story)) renewLease(this.#world, this.machine);
      this.#reconstruct();
      const headStartMs = this.#dice.chance(0.5) ? this.#dice.between(100, 400) : 0;
      registerNode(this.#world, this.machine, this.bootId, this.#inUse(), headStartMs);
      this.#step(() => registerDrivers(this.#world, this.machine));
    }
    const bound = this.#world.api.store.all("pods").filter((pod) => pod.spec.nodeName === this.machine.nodeName);
    for (const pod of bound) this.#syncPod(pod);
    for (const [uid, local] of this.#pods) {
      if (bound.some((pod) => pod.metadata.uid === uid)) continue;
      if (local.state === "stopped") this.#pods.delete(uid);
      else this.#stop(local);
    }
  }

  #reconstruct(): void {
    const { machine } = this;
    const { store } = this.#world.api;
    const isFirstOfBoot = this.#registeredInBoot !== this.#boots;
    machine.kubeletRun = { starts: machine.kubeletRun.starts + 1, isFirstOfBoot };
    this.#registeredInBoot = this.#boots;
    for (const { metadata } of store.all("pods")) {
      const disks = metadata.deletionTimestamp ? undefined : this.#leftBehind.get(metadata.uid);
      for (const disk of disks ?? [])
        this.#disks.set(disk, { state: "waiting", reported: false, isReconstructed: true });
    }
    this.#leftBehind.clear();
    const needed = this.#needed();
    for (const [disk, local] of this.#disks) {
      if ((local.state === "waiting" && !local.isReconstructed) || (!isFirstOfBoot && !this.#isBootOnRecord(disk)))
        continue;
      const isStaged = local.state === "mounted" && !needed.has(disk) && (needsProvider(disk) || !disk.driver);
      if (isStaged && this.#losesStaged) this.#disks.delete(disk);
      else local.isUnlisted = !reportsAttached(store.get("nodes", machine.nodeName), disk);
    }
    this.#losesStaged = false;
  }

  /** The rules assume that a reboot has been noted before the kubelet starts a second time: else the two look like one. */
  #isBootOnRecord(disk: Disk): boolean {
    const { api, volumes, story, clock } = this.#world;
    const { nodeName } = this.machine;
    const pvs = volumes.all.flatMap((volume) => (volume.disk === disk && volume.pvName) || []);
    const mark = api.store.get("nodes", nodeName)?.metadata.annotations?.["mooring/kubelet"];
    // They also assume a first mark, which a webhook can have dropped.
    const isRecentDrop = (step: Step): boolean => {
      const sinceMs = clock.monotonicMs() - step.atMs;
      return step.do === "drop-annotations" && sinceMs >= 0 && sinceMs <= step.forMs + MARKED_AGAIN_MS;
    };
    if (!mark && !story.guard && story.steps.some(isRecentDrop)) return false;
    const records = [
      mark,
      api.store.get("volumeattachments", attachmentName(disk, nodeName))?.metadata.annotations?.["mooring/tracked-by"],
      ...pvs.map((name) => api.store.get("persistentvolumes", name)?.metadata.annotations?.["mooring/holder"]),
    ];
    return records.every((record) => !record?.includes("boot-") || record.includes(this.bootId));
  }

  #syncPod(pod: Pod): void {
    const { api, volumes } = this.#world;
    const { uid, deletionTimestamp } = pod.metadata;
    const local = this.#pods.get(uid) ?? { object: pod, disks: new Set(), state: "waiting" };
    this.#pods.set(uid, local);
    if (deletionTimestamp || hasFinished(pod)) this.#stop(local);

    if (local.state === "waiting") {
      // A kubelet says which containers it lacks before it waits for their volumes. Other stories leave that stale for good.
      if (this.#world.story.switchover && isRunning(pod)) this.#setStatus(pod, "Running", { waiting: {} });
      const needed = volumes.ofPod(pod);
      for (const volume of needed) if (volumes.resolves(volume)) local.disks.add(volume.disk);
      if (!needed.every(({ disk }) => local.disks.has(disk) && this.#disks.get(disk)?.state === "mounted")) return;
      local.state = "running";
      this.#setStatus(pod, "Running", { running: {} });
    } else if (local.state === "stopped" && !hasFinished(pod)) {
      this.#setStatus(pod, "Succeeded", { terminated: { exitCode: 0 } });
    } else if (local.state === "stopped" && deletionTimestamp) {
      api.remove("pods", keyOf(pod.metadata), KUBELET, { gracePeriodSeconds: 0 });
    }
  }

  #setStatus(pod: Pod, phase: string, state: object): void {
    const status = { phase, containerStatuses: [{ name: "main", state }] };
    this.#world.api.change("pods", keyOf(pod.metadata), { status }, KUBELET);
  }

  #stop(local: LocalPod): void {
    if (local.state === "stopping" || local.state === "stopped") return;
    local.state = "stopping";
    this.#step(() => {
      local.state = "stopped";
      this.poke();
    });
  }

  #needed(): ReadonlySet<Disk> {
    const needed = new Set<Disk>();
    for (const { state, disks } of this.#pods.values())
      if (state !== "stopped") for (const disk of disks) needed.add(disk);
    return needed;
  }

  #syncDisks(): void {
    const needed = this.#needed();
    for (const disk of needed) if (!this.#disks.has(disk)) this.#disks.set(disk, { state: "waiting", reported: false });

    for (const [disk, local] of this.#disks) {
      if (local.state === "waiting" && !needed.has(disk)) this.#disks.delete(disk);
      else if (local.state === "waiting") this.#tryMount(disk, local);
      else if (local.state === "mounted" && !needed.has(disk) && this.jams === 0 && !this.lostData.has(disk))
        this.#unmount(disk, local);
    }
    this.#reportSoon();
  }

  #tryMount(disk: Disk, local: LocalDisk): void {
    const { machine } = this;
    const { store } = this.#world.api;
    const entryIsThere = (): boolean => local.reported && reportsAttached(store.get("nodes", machine.nodeName), disk);
    const attachmentIsGood = (): boolean => {
      if (!needsAttachmentObject(disk)) return true;
      const attachment = store.get("volumeattachments", attachmentName(disk, machine.nodeName));
      return attachment?.status?.attached === true && !attachment.metadata.deletionTimestamp;
    };
    const deviceIsThere = (): boolean => !needsProvider(disk) || disk.attachedTo.has(machine);
    if (!isConnected(machine) || (needsReport(disk) && !local.isReconstructed && !entryIsThere())) return;

    // A real kubelet retries for ever. This one stops when nothing has changed since it last tried.
    const triedAt = this.#world.changesSoFar;
    const giveUp = (): void => {
      local.state = "waiting";
      if (this.#world.changesSoFar !== triedAt || !this.#needed().has(disk)) this.poke();
    };
    const mount = (): void => {
      local.state = "mounted";
      machine.mounts.add(disk);
      this.#world.trace?.tell(machine.label, `mounts ${disk.name}`);
      this.poke();
    };
    local.state = "mounting";
    this.#step(() => {
      if (isConnected(machine) && attachmentIsGood()) this.#step(() => (deviceIsThere() ? mount() : giveUp()));
      else giveUp();
    });
  }

  #unmount(disk: Disk, local: LocalDisk): void {
    local.state = "unmounting";
    this.#step(() => {
      this.machine.mounts.delete(disk);
      this.#disks.delete(disk);
      this.#world.trace?.tell(this.machine.label, `unmounts ${disk.name}`);
      this.poke();
    });
  }

  #inUse(): string[] {
    const needed = this.#needed();
    return [...this.#disks]
      .filter(([disk, { isUnlisted }]) => needsReport(disk) && (!isUnlisted || needed.has(disk)))
      .map(([disk]) => disk.uniqueName)
      .sort();
  }

  #reportSoon(): void {
    if (this.#statusDue) return;
    this.#statusDue = true;
    this.#step(() => {
      this.#statusDue = false;
      if (!this.#registered || !reportStatus(this.#world, this.machine, this.#inUse())) return;
      for (const local of this.#disks.values()) {
        if (!local.reported) this.poke();
        local.reported = true;
      }
    });
  }
}
