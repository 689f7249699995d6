// What is wrong on a node, and what may be done about it unattended.

import type { Fix, HostState, PodDirectory } from "../../adapters/linux/host.ts";
import { isApiUid, type Place, podHome } from "../../adapters/linux/layout.ts";
import { below, type Mount } from "../../adapters/linux/mountinfo.ts";
import type { MountCode } from "../../core/facts/mount-report.ts";
import type { VolumeId } from "../../core/volumes/identity.ts";
import { attachmentName } from "../../core/volumes/names.ts";
import { sha256 } from "../../util/sha256.ts";
import * as say from "./evidence.ts";
import { type Holding, isHeld, type KubeletMount } from "./inventory.ts";
import type { Wishes } from "./wishes.ts";

export interface Trouble {
  /** Stays the same while the cause changes, so that the time served counts. */
  readonly key: string;
  readonly code: MountCode;
  readonly volume: string;
  /** How long this state lasts on a healthy node. */
  readonly quietMs: number;
  /** The pods that are without the volume. */
  readonly pods: readonly string[];
  /** In order. Each is planned again before it is applied. */
  readonly fixes: readonly Fix[];
  words(): say.Words;
}

export interface Scene {
  readonly nodeName: string;
  readonly state: HostState;
  readonly holdings: readonly Holding[];
  /** Undefined when the API server cannot be read. Nothing is then called unwanted, and nothing is fixed. */
  readonly wishes: Wishes | undefined;
  readonly attaches: (volume: VolumeId) => boolean;
  /** By the mount's path. */
  readonly probeErrors: ReadonlyMap<string, string>;
}

const DAMAGE_MS = 10_000;
const EXPLAINED_MS = 30_000;
const UNMOUNT_MS = 60_000;
const ORPHAN_MS = 120_000;
const UNMOUNT_ORDER: readonly Place["kind"][] = ["subpath", "pod", "staging"];

/** A volume has one trouble at most: the cause of the others. */
export function troublesOf(scene: Scene): readonly Trouble[] {
  const ofVolumes = scene.holdings.flatMap(
    (holding) => lostData(scene, holding) ?? deadMount(scene, holding) ?? leftMounted(scene, holding) ?? [],
  );
  const orphans = scene.state.podDirectories.flatMap((directory) => orphanedDirectory(scene, directory) ?? []);
  return [...ofVolumes, ...orphans];
}

function isUnwanted({ wishes }: Scene, { volume, own }: Holding): boolean {
  if (!wishes || own.some(({ place }) => place.podUid !== undefined && isLivePod(wishes, place.podUid))) return false;
  return volume !== undefined && usersOf(wishes, volume).length === 0;
}

function isLivePod({ pods }: Wishes, uid: string): boolean {
  return pods.get(uid)?.isLive ?? !isApiUid(uid);
}

function usersOf({ pods }: Wishes, { disk }: VolumeId): readonly string[] {
  const uses = (volumes: Iterable<VolumeId>): boolean => [...volumes].some((one) => one.disk === disk);
  return [...pods.values()].filter(({ isLive, volumes }) => isLive && uses(volumes.values())).map(({ key }) => key);
}

/** The kubelet may still be at work on it, or about to be. It says so only of volumes that attach. */
function isTracked({ wishes, attaches }: Scene, volume: VolumeId | undefined): boolean {
  return volume !== undefined && (wishes?.node.listedInUse.has(volume.uniqueName) === true || !attaches(volume));
}

/** A force-deleted pod has left the API server while its containers still run. */
function isDeadPod({ wishes, state }: Scene, uid: string): boolean {
  return wishes !== undefined && !isLivePod(wishes, uid) && !state.runningPods.has(uid);
}

function trouble(
  holding: Holding,
  code: MountCode,
  quietMs: number,
  rest: Partial<Trouble> & Pick<Trouble, "words">,
): Trouble {
  const volume = holding.volume?.uniqueName ?? "";
  const kind = code === "vol-data-missing" || code === "dead-mount" ? code : "left";
  return {
    key: `${volume || holding.own[0]?.place.home} ${kind}`,
    code,
    volume,
    quietMs,
    pods: [],
    fixes: [],
    ...rest,
  };
}

function dataFileFor(volume: VolumeId, nodeName: string, specName: string | undefined): string {
  const staging = { driverName: volume.driver, volumeHandle: volume.handle };
  const attachmentID = attachmentName(sha256, volume, nodeName);
  const pod = { attachmentID, nodeName, specVolID: specName, volumeLifecycleMode: "Persistent" };
  return `${JSON.stringify(specName === undefined ? staging : { ...staging, ...pod })}\n`;
}

function lostData(scene: Scene, holding: Holding): Trouble | undefined {
  const { state, wishes, nodeName } = scene;
  const { volume, own } = holding;
  const isLost = (home: string): boolean => typeof state.dataFiles.get(home) !== "object";
  const lost = new Map<string, Pick<Place, "podUid" | "specName">>();
  for (const { place } of own) if (place.kind !== "subpath" && isLost(place.home)) lost.set(place.home, place);
  // The kubelet needs the file to finish with a pod even if someone has unmounted the volume for it.
  for (const [podUid, pod] of wishes && isTracked(scene, volume) ? wishes.pods : []) {
    for (const [specName, { uniqueName }] of pod.isLive ? [] : pod.volumes) {
      const home = podHome(podUid, specName);
      if (uniqueName !== volume?.uniqueName || !isLost(home)) continue;
      if (state.dataFiles.has(home) || isRemovedTooSoon(scene, holding, podUid)) lost.set(home, { podUid, specName });
    }
  }
  // Once the kubelet has let the volume go, no file brings it back to the job.
  const isForgotten = isUnwanted(scene, holding) && !isTracked(scene, volume);
  if (lost.size === 0 || isForgotten) return undefined;
  const fixes = [...lost].flatMap(([path, { podUid, specName }]): Fix[] => {
    if (!volume || !wishes || (podUid !== undefined && !isApiUid(podUid))) return [];
    const named = specName && (wishes.pods.get(podUid ?? "")?.volumes.get(specName) ?? wishes.pvs.get(specName));
    if (specName !== undefined && (!named || named.uniqueName !== volume.uniqueName)) return [];
    const action = state.dataFiles.has(path) ? "write-vol-data" : "recreate-directory";
    return [{ action, path, content: dataFileFor(volume, nodeName, specName) }];
  });
  const homes = [...lost.keys()];
  const quietMs = homes.every((home) => !state.dataFiles.has(home)) ? EXPLAINED_MS : DAMAGE_MS;
  return trouble(holding, "vol-data-missing", quietMs, { fixes, words: () => say.lostData(scene, homes, fixes) });
}

/** Had the kubelet removed it, the pod would have gone and the staging mount with it. */
function isRemovedTooSoon(scene: Scene, holding: Holding, podUid: string): boolean {
  const { state, wishes } = scene;
  const isTerminating = wishes?.pods.get(podUid)?.awaitsKubelet === true;
  const isHeldUp = state.mounts.some(({ path }) => path.startsWith(`${state.root}/pods/${podUid}/`));
  const hasOtherCause = isHeldUp || holding.extra.length > 0 || holding.own.some(({ place }) => place.isRaw);
  if (!isTerminating || hasOtherCause || !isUnwanted(scene, holding)) return false;
  return state.podDirectories.some(({ uid }) => uid === podUid) && holding.users().length === 0;
}

/** Dead pods' mounts, and the staging mount only once nothing else has the volume and the kubelet has given it up. */
function leftovers(scene: Scene, holding: Holding): readonly Fix[] {
  // The kubelet pins a raw volume with a loop device, so its mounts would only come half undone.
  if (scene.state.blindSpot !== undefined || holding.own.some(({ place }) => place.isRaw)) return [];
  const isDead = ({ place: { podUid } }: KubeletMount): boolean => podUid !== undefined && isDeadPod(scene, podUid);
  const isAlone = holding.extra.length === 0 && holding.own.every((one) => one.place.kind === "staging" || isDead(one));
  const isGivenUp = isAlone && isUnwanted(scene, holding) && !isTracked(scene, holding.volume);
  return holding.own
    .filter((one) => (one.place.kind === "staging" ? isGivenUp : isDead(one)))
    .toSorted((one, other) => UNMOUNT_ORDER.indexOf(one.place.kind) - UNMOUNT_ORDER.indexOf(other.place.kind))
    .map(({ place: { path } }) => ({ action: "unmount", path }));
}

function deadMount(scene: Scene, holding: Holding): Trouble | undefined {
  const { wishes, probeErrors } = scene;
  const symptomOf = ({ place, mount }: KubeletMount): string | undefined => {
    if (holding.hasVanished) return "its disk has left the machine";
    // The file behind a subpath is often replaced, which harms nothing.
    if (place.kind === "subpath") return undefined;
    return mount.isDeleted ? "the directory that it shows was removed" : probeErrors.get(mount.path);
  };
  const dead = holding.own.flatMap((one): [Mount, string][] => {
    const symptom = symptomOf(one);
    return symptom === undefined ? [] : [[one.mount, symptom]];
  });
  if (dead.length === 0) return undefined;
  return trouble(holding, "dead-mount", DAMAGE_MS, {
    pods: wishes && holding.volume ? usersOf(wishes, holding.volume) : [],
    fixes: leftovers(scene, holding),
    words: () => say.deadMount(scene, holding, dead),
  });
}

function leftMounted(scene: Scene, holding: Holding): Trouble | undefined {
  if (!isUnwanted(scene, holding) || holding.hasVanished) return undefined;
  const tracked = isTracked(scene, holding.volume);
  if (!isHeld(holding)) {
    const isListed = scene.wishes?.node.listedInUse.has(holding.volume?.uniqueName ?? "");
    return isListed ? trouble(holding, "stuck-unmount", ORPHAN_MS, { words: () => say.onlyListed(scene) }) : undefined;
  }
  const fixes = leftovers(scene, holding);
  if (holding.extra.length > 0)
    return trouble(holding, "mount-references", EXPLAINED_MS, { fixes, words: () => say.references(scene, holding) });
  if (holding.own.length === 0)
    return trouble(holding, "leaked-mount", EXPLAINED_MS, { words: () => say.leaked(scene, holding) });
  const words = (): say.Words => say.stuck(scene, holding, tracked);
  return trouble(holding, "stuck-unmount", tracked ? UNMOUNT_MS : EXPLAINED_MS, { fixes, words });
}

function orphanedDirectory(scene: Scene, { uid, volumePaths }: PodDirectory): Trouble | undefined {
  const { state, wishes, holdings } = scene;
  if (!wishes || wishes.pods.has(uid) || !isDeadPod(scene, uid)) return undefined;
  const path = `pods/${uid}`;
  const itsMounts = holdings.filter(({ own }) => own.some(({ place }) => place.podUid === uid));
  // That volume's own trouble tells the story.
  if (itsMounts.some((holding) => isUnwanted(scene, holding))) return undefined;
  const mounted = state.mounts.filter((mount) => below(`${state.root}/${path}`, mount.path) !== undefined);
  // Removing a directory would tear off whatever another namespace has mounted on it.
  const isMountedElsewhere = state.namespaces.some(({ mounts }) =>
    mounts.some((one) => one.path.includes(`/${path}/`)),
  );
  // A kubelet that still tracks the volume would be stuck for good without the directory.
  const isNeeded = volumePaths.some((home) => {
    const data = state.dataFiles.get(home);
    return typeof data === "object"
      ? isTracked(scene, data)
      : data !== undefined && isTracked(scene, wishes.pvs.get(home.slice(home.lastIndexOf("/") + 1)));
  });
  const isClear = mounted.length === 0 && !isMountedElsewhere && !isNeeded && state.blindSpot === undefined;
  const fixes: readonly Fix[] = isClear
    ? [...volumePaths, path].map((one) => ({ action: "remove-directory", path: one }))
    : itsMounts.flatMap((holding) => leftovers(scene, holding)).filter((fix) => fix.path.includes(uid));
  const words = (): say.Words => say.orphanedDirectory(scene, path, mounted);
  return { key: path, code: "orphaned-pod-dir", volume: "", quietMs: ORPHAN_MS, pods: [], fixes, words };
}
