// What is wrong on a node, and what may be done about it unattended.

import type { Fix, HostState, PodDirectory } from "../../adapters/linux/host.ts";
import { isApiUid, type Place, podHome } from "../../adapters/linux/layout.ts";
import { below, type Mount } from "../../adapters/linux/mountinfo.ts";
import type { MountCode } from "../../core/facts/mount-report.ts";
import type { VolumeId } from "../../core/volumes/identity.ts";
import { attachmentName } from "../../core/volumes/names.ts";
import { sha256 } from "../../util/sha256.ts";
import type { DesiredState } from "./desired-state.ts";
import * as seen from "./evidence.ts";
import { type HostVolume, isHeld, type KubeletMount } from "./inventory.ts";

export interface MountFault {
  /** Stays the same while the cause changes, so that its age does not start again. */
  readonly key: string;
  readonly code: MountCode;
  readonly volume: string;
  /** How long this state lasts on a healthy node. */
  readonly quietMs: number;
  /** The pods that are without the volume. */
  readonly pods: readonly string[];
  /** In order. Each is planned again before it is applied. */
  readonly fixes: readonly Fix[];
  /** Costly, since it may read every process's open files. */
  evidence(): seen.Evidence;
}

export interface Scene {
  readonly nodeName: string;
  readonly state: HostState;
  readonly hostVolumes: readonly HostVolume[];
  /** Undefined when the API server cannot be read. Nothing is then called unwanted, and nothing is fixed. */
  readonly desired: DesiredState | undefined;
  readonly attaches: (volume: VolumeId) => boolean;
  /** By the mount's path. */
  readonly probeErrors: ReadonlyMap<string, string>;
}

const DAMAGE_MS = 10_000;
const EXPLAINED_MS = 30_000;
const UNMOUNT_MS = 60_000;
const ORPHAN_MS = 120_000;
const UNMOUNT_ORDER: readonly Place["kind"][] = ["subpath", "pod", "staging"];

/** A volume gets at most one fault. They are tried in an order that puts a cause before its effects. */
export function faultsOf(scene: Scene): readonly MountFault[] {
  const ofVolumes = scene.hostVolumes.flatMap(
    (hostVolume) => lostData(scene, hostVolume) ?? deadMount(scene, hostVolume) ?? leftMounted(scene, hostVolume) ?? [],
  );
  const orphans = scene.state.podDirectories.flatMap((directory) => orphanedDirectory(scene, directory) ?? []);
  return [...ofVolumes, ...orphans];
}

function isUnwanted({ desired }: Scene, { volume, own }: HostVolume): boolean {
  if (!desired || own.some(({ place }) => place.podUid !== undefined && isLivePod(desired, place.podUid))) return false;
  return volume !== undefined && usersOf(desired, volume).length === 0;
}

function isLivePod({ pods }: DesiredState, uid: string): boolean {
  return pods.get(uid)?.isLive ?? !isApiUid(uid);
}

function usersOf({ pods }: DesiredState, { disk }: VolumeId): readonly string[] {
  const uses = (volumes: Iterable<VolumeId>): boolean => [...volumes].some((one) => one.disk === disk);
  return [...pods.values()].filter(({ isLive, volumes }) => isLive && uses(volumes.values())).map(({ key }) => key);
}

/** The kubelet may still work on it. It lists only volumes that attach, so any other counts as tracked. */
function isTracked({ desired, attaches }: Scene, volume: VolumeId | undefined): boolean {
  return volume !== undefined && (desired?.node.listedInUse.has(volume.uniqueName) === true || !attaches(volume));
}

/** A force-deleted pod has left the API server while its containers still run. */
function isDeadPod({ desired, state }: Scene, uid: string): boolean {
  return desired !== undefined && !isLivePod(desired, uid) && !state.runningPods.has(uid);
}

function fault(
  hostVolume: HostVolume,
  code: MountCode,
  quietMs: number,
  rest: Partial<MountFault> & Pick<MountFault, "evidence">,
): MountFault {
  const volume = hostVolume.volume?.uniqueName ?? "";
  const kind = code === "vol-data-missing" || code === "dead-mount" ? code : "left";
  return {
    key: `${volume || hostVolume.own[0]?.place.home} ${kind}`,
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

function lostData(scene: Scene, hostVolume: HostVolume): MountFault | undefined {
  const { state, desired, nodeName } = scene;
  const { volume, own } = hostVolume;
  const isLost = (home: string): boolean => typeof state.dataFiles.get(home) !== "object";
  const lost = new Map<string, Pick<Place, "podUid" | "specName">>();
  for (const { place } of own) if (place.kind !== "subpath" && isLost(place.home)) lost.set(place.home, place);
  // The kubelet needs the file to finish with a pod even if someone has unmounted the volume for it.
  for (const [podUid, pod] of desired && isTracked(scene, volume) ? desired.pods : []) {
    for (const [specName, { uniqueName }] of pod.isLive ? [] : pod.volumes) {
      const home = podHome(podUid, specName);
      if (uniqueName !== volume?.uniqueName || !isLost(home)) continue;
      if (state.dataFiles.has(home) || isRemovedTooSoon(scene, hostVolume, podUid))
        lost.set(home, { podUid, specName });
    }
  }
  // A kubelet that has forgotten the volume will not try again, so restoring the file would not help.
  const isForgotten = isUnwanted(scene, hostVolume) && !isTracked(scene, volume);
  if (lost.size === 0 || isForgotten) return undefined;
  const fixes = [...lost].flatMap(([path, { podUid, specName }]): Fix[] => {
    if (!volume || !desired || (podUid !== undefined && !isApiUid(podUid))) return [];
    const named = specName && (desired.pods.get(podUid ?? "")?.volumes.get(specName) ?? desired.pvs.get(specName));
    if (specName !== undefined && (!named || named.uniqueName !== volume.uniqueName)) return [];
    const action = state.dataFiles.has(path) ? "write-vol-data" : "recreate-directory";
    return [{ action, path, content: dataFileFor(volume, nodeName, specName) }];
  });
  const homes = [...lost.keys()];
  const quietMs = homes.every((home) => !state.dataFiles.has(home)) ? EXPLAINED_MS : DAMAGE_MS;
  return fault(hostVolume, "vol-data-missing", quietMs, { fixes, evidence: () => seen.lostData(scene, homes, fixes) });
}

/** Whether someone else removed the pod's volume directory. Had the kubelet done so, the pod would have gone too. */
function isRemovedTooSoon(scene: Scene, hostVolume: HostVolume, podUid: string): boolean {
  const { state, desired } = scene;
  const isTerminating = desired?.pods.get(podUid)?.awaitsKubelet === true;
  const isHeldUp = state.mounts.some(({ path }) => path.startsWith(`${state.root}/pods/${podUid}/`));
  const hasOtherCause = isHeldUp || hostVolume.extra.length > 0 || hostVolume.own.some(({ place }) => place.isRaw);
  if (!isTerminating || hasOtherCause || !isUnwanted(scene, hostVolume)) return false;
  return state.podDirectories.some(({ uid }) => uid === podUid) && hostVolume.users().length === 0;
}

/** Dead pods' mounts, and the staging mount only once nothing else has the volume and the kubelet has given it up. */
function leftovers(scene: Scene, hostVolume: HostVolume): readonly Fix[] {
  // The kubelet pins a raw volume with a loop device, so its mounts would only come half undone.
  if (scene.state.blindSpot !== undefined || hostVolume.own.some(({ place }) => place.isRaw)) return [];
  const isDead = ({ place: { podUid } }: KubeletMount): boolean => podUid !== undefined && isDeadPod(scene, podUid);
  const isAlone =
    hostVolume.extra.length === 0 && hostVolume.own.every((one) => one.place.kind === "staging" || isDead(one));
  const isGivenUp = isAlone && isUnwanted(scene, hostVolume) && !isTracked(scene, hostVolume.volume);
  return hostVolume.own
    .filter((one) => (one.place.kind === "staging" ? isGivenUp : isDead(one)))
    .toSorted((one, other) => UNMOUNT_ORDER.indexOf(one.place.kind) - UNMOUNT_ORDER.indexOf(other.place.kind))
    .map(({ place: { path } }) => ({ action: "unmount", path }));
}

function deadMount(scene: Scene, hostVolume: HostVolume): MountFault | undefined {
  const { desired, probeErrors } = scene;
  const symptomOf = ({ place, mount }: KubeletMount): string | undefined => {
    if (hostVolume.hasVanished) return "its disk has left the machine";
    // The file behind a subpath is often replaced, which harms nothing.
    if (place.kind === "subpath") return undefined;
    return mount.isDeleted ? "the directory that it shows was removed" : probeErrors.get(mount.path);
  };
  const dead = hostVolume.own.flatMap((one): [Mount, string][] => {
    const symptom = symptomOf(one);
    return symptom === undefined ? [] : [[one.mount, symptom]];
  });
  if (dead.length === 0) return undefined;
  return fault(hostVolume, "dead-mount", DAMAGE_MS, {
    pods: desired && hostVolume.volume ? usersOf(desired, hostVolume.volume) : [],
    fixes: leftovers(scene, hostVolume),
    evidence: () => seen.deadMount(scene, hostVolume, dead),
  });
}

function leftMounted(scene: Scene, hostVolume: HostVolume): MountFault | undefined {
  if (!isUnwanted(scene, hostVolume) || hostVolume.hasVanished) return undefined;
  const tracked = isTracked(scene, hostVolume.volume);
  if (!isHeld(hostVolume)) {
    const isListed = scene.desired?.node.listedInUse.has(hostVolume.volume?.uniqueName ?? "");
    return isListed ? fault(hostVolume, "stuck-unmount", ORPHAN_MS, { evidence: () => seen.ONLY_LISTED }) : undefined;
  }
  const fixes = leftovers(scene, hostVolume);
  if (hostVolume.extra.length > 0)
    return fault(hostVolume, "mount-references", EXPLAINED_MS, {
      fixes,
      evidence: () => seen.references(scene, hostVolume),
    });
  if (hostVolume.own.length === 0)
    return fault(hostVolume, "leaked-mount", EXPLAINED_MS, { evidence: () => seen.leaked(scene, hostVolume) });
  const evidence = (): seen.Evidence => seen.stuck(scene, hostVolume, tracked);
  return fault(hostVolume, "stuck-unmount", tracked ? UNMOUNT_MS : EXPLAINED_MS, { fixes, evidence });
}

function orphanedDirectory(scene: Scene, { uid, volumePaths }: PodDirectory): MountFault | undefined {
  const { state, desired, hostVolumes } = scene;
  if (!desired || desired.pods.has(uid) || !isDeadPod(scene, uid)) return undefined;
  const path = `pods/${uid}`;
  const itsMounts = hostVolumes.filter(({ own }) => own.some(({ place }) => place.podUid === uid));
  // A volume that is left mounted there has a fault of its own, which explains the directory.
  if (itsMounts.some((hostVolume) => isUnwanted(scene, hostVolume))) return undefined;
  const mounted = state.mounts.filter((mount) => below(`${state.root}/${path}`, mount.path) !== undefined);
  // Removing a directory would tear off whatever another namespace has mounted on it.
  const isMountedElsewhere = state.namespaces.some(({ mounts }) =>
    mounts.some((one) => one.path.includes(`/${path}/`)),
  );
  // A kubelet that still tracks the volume would be stuck for good without the directory.
  const isNeeded = volumePaths.some((home) => {
    const data = state.dataFiles.get(home);
    if (typeof data === "object") return isTracked(scene, data);
    const pvName = home.slice(home.lastIndexOf("/") + 1);
    return data !== undefined && (desired.hiddenPvs?.has(pvName) || isTracked(scene, desired.pvs.get(pvName)));
  });
  const isClear = mounted.length === 0 && !isMountedElsewhere && !isNeeded && state.blindSpot === undefined;
  const fixes: readonly Fix[] = isClear
    ? [...volumePaths, path].map((one) => ({ action: "remove-directory", path: one }))
    : itsMounts.flatMap((hostVolume) => leftovers(scene, hostVolume)).filter((fix) => fix.path.includes(uid));
  const evidence = (): seen.Evidence => seen.orphanedDirectory(scene, path, mounted);
  return { key: path, code: "orphaned-pod-dir", volume: "", quietMs: ORPHAN_MS, pods: [], fixes, evidence };
}
