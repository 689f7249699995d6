// Which volume each mount belongs to, and what else on the machine has hold of it.

import type { BlockDevice, HostState, Namespace, OpenFile } from "../../adapters/linux/host.ts";
import { digestOf, type Place, placeOf } from "../../adapters/linux/layout.ts";
import { aliasesOf, below, isOnDisk, type Mount } from "../../adapters/linux/mountinfo.ts";
import { csiVolume, parseUniqueName, type VolumeId } from "../../core/volumes/identity.ts";
import { isSerialOf } from "../../core/volumes/serials.ts";

export interface KubeletMount {
  readonly place: Place;
  readonly mount: Mount;
}

/** The part of a disk that is a volume. */
interface Footprint {
  readonly device: string;
  readonly root: string;
  readonly isRaw: boolean;
}

/** One volume, and everything on this machine that has it mounted or open. */
export interface HostVolume {
  /** Undefined for mounts of the kubelet that nothing explains. */
  readonly volume: VolumeId | undefined;
  readonly own: readonly KubeletMount[];
  /** Further mounts of it in the kubelet's namespace. */
  readonly extra: readonly Mount[];
  readonly elsewhere: readonly Namespace[];
  /** Devices on which the kernel has its filesystem open. */
  readonly open: readonly BlockDevice[];
  readonly footprints: readonly Footprint[];
  /** Its disk has left the machine, so there is nothing more to protect. */
  readonly hasVanished: boolean;
  users(): readonly OpenFile[];
}

/** What is known of volumes besides the files beside their mounts. */
interface Clues {
  /** Unique names, from the Node and its last report. */
  readonly names: readonly string[];
  readonly ofPlace: (place: Place) => VolumeId | undefined;
  /** The last look, which may be all that still ties a mount to its volume. */
  readonly before: readonly HostVolume[];
  /** Each volume's footprint as an earlier agent's report gives it, by unique name. */
  readonly inherited: ReadonlyMap<string, string>;
}

/** A footprint as the published report spells it: `fs 254:16 /`, or `raw` for a raw volume. */
export function traceOf({ footprints: [first] }: HostVolume): string {
  return first ? `${first.isRaw ? "raw" : "fs"} ${first.device} ${first.root}` : "";
}

function readTrace(trace = ""): readonly Footprint[] {
  const [, kind, device, root] = /^(raw|fs) (\d+:\d+) (.+)$/s.exec(trace) ?? [];
  return device && root ? [{ device, root, isRaw: kind === "raw" }] : [];
}

function kubeletMounts({ mounts, root }: HostState): readonly KubeletMount[] {
  return mounts.flatMap((mount) => {
    const place = placeOf(mount.path);
    return place && mount.path === `${root}/${place.path}` ? { place, mount } : [];
  });
}

function footprintOf({ devices }: HostState, mount: Mount): Footprint | undefined {
  if (isOnDisk(mount)) return { device: mount.device, root: mount.root, isRaw: false };
  // A raw volume is a bind mount of the device's node.
  const raw =
    mount.type === "devtmpfs" && !mount.isDeleted ? devices?.find(({ name }) => mount.root === `/${name}`) : undefined;
  return raw && { device: raw.device, root: "/", isRaw: true };
}

function covers(footprints: readonly Footprint[], part: Footprint | undefined): boolean {
  return footprints.some(({ device, root }) => device === part?.device && below(root, part.root) !== undefined);
}

function identifier(
  state: HostState,
  mounts: readonly KubeletMount[],
  { names, ofPlace, before }: Clues,
): (found: KubeletMount) => VolumeId | undefined {
  const known = [...names.flatMap((name) => parseUniqueName(name) ?? []), ...before.flatMap((one) => one.volume ?? [])];
  const byDigest = new Map(known.map((volume) => [digestOf(volume), volume]));
  const earlier = new Map(before.flatMap(({ volume, own }) => own.map(({ place }) => [place.home, volume] as const)));
  const staged = ({ place }: KubeletMount): VolumeId | undefined => {
    const data = state.dataFiles.get(place.home);
    const said = typeof data === "object" ? data : undefined;
    if (place.digest === undefined) return said;
    // The directory's name outweighs a file that someone has copied from another volume.
    const isItsOwn = said && place.digest === digestOf(said);
    const hashed = isItsOwn ? said : byDigest.get(place.digest);
    return hashed && csiVolume(hashed.driver, hashed.handle);
  };
  const sure = mounts.flatMap((found) => {
    const [volume, footprint] = [staged(found), footprintOf(state, found.mount)];
    return volume && footprint ? { volume, footprint } : [];
  });
  return (found) => {
    const own = staged(found);
    if (own) return own;
    const part = footprintOf(state, found.mount);
    const onSameDevice = sure.filter(({ footprint }) => covers([footprint], part)).map(({ volume }) => volume);
    const isUnambiguous =
      onSameDevice.length > 0 && onSameDevice.every(({ uniqueName }) => uniqueName === onSameDevice[0]?.uniqueName);
    return isUnambiguous ? onSameDevice[0] : (earlier.get(found.place.home) ?? ofPlace(found.place));
  };
}

/** One entry for each volume that is named or mounted, and one for each mount whose volume is unknown. */
export function takeInventory(state: HostState, clues: Clues): readonly HostVolume[] {
  const mounts = kubeletMounts(state);
  const identify = identifier(state, mounts, clues);
  const groups = new Map<string, { volume: VolumeId | undefined; own: KubeletMount[] }>();
  const group = (key: string, volume: VolumeId | undefined): KubeletMount[] => {
    if (!groups.has(key)) groups.set(key, { volume, own: [] });
    return groups.get(key)?.own ?? [];
  };
  const heldBefore = clues.before.filter(isHeld).flatMap(({ volume }) => volume?.uniqueName ?? []);
  for (const name of [...clues.names, ...heldBefore]) {
    const volume = parseUniqueName(name);
    if (volume?.kind === "csi") group(name, volume);
  }
  for (const found of mounts) {
    const volume = identify(found);
    // Most subpaths are of ConfigMaps.
    if (volume || found.place.kind !== "subpath") group(volume?.uniqueName ?? found.place.home, volume).push(found);
  }
  const identified = [...groups.values()].flatMap(({ volume, own }) => (volume ? own : []));
  const taken = new Set(identified.flatMap(({ mount }) => footprintOf(state, mount)?.device ?? []));
  const aliases = aliasesOf(state.mounts, state.root);
  const foreignMounts = state.mounts.filter(({ path }) => {
    const place = placeOf(path);
    return !place || !aliases.some((alias) => path === `${alias}/${place.path}`);
  });
  return [...groups.values()].map(({ volume, own }) => {
    const mounted = own.flatMap(({ mount }) => footprintOf(state, mount) ?? []);
    const traces = volume && own.length === 0 ? tracesOf(state, volume, clues, taken) : [];
    return hostVolumeOf(state, volume, own, [...mounted, ...traces], foreignMounts);
  });
}

/** Where the volume is, once the kubelet has no mount of it. */
function tracesOf(
  state: HostState,
  volume: VolumeId,
  { before, inherited }: Clues,
  taken: ReadonlySet<string>,
): readonly Footprint[] {
  const { devices = [], namespaces } = state;
  const last = before.find((one) => one.volume?.uniqueName === volume.uniqueName);
  const disks = devices.filter(({ serial }) => isSerialOf(volume, serial)).map(({ name }) => name);
  const digest = digestOf(volume);
  const copies = namespaces.flatMap(({ mounts }) =>
    mounts.filter(({ path }) => path.includes(digest) && placeOf(path)?.digest === digest),
  );
  const remembered = last && isHeld(last) ? last.footprints : readTrace(inherited.get(volume.uniqueName));
  const traces = [
    // Device numbers are reused, so a remembered one is dropped once the kubelet has mounted another volume from it.
    ...remembered.filter(({ device }) => !taken.has(device)),
    ...devices.filter(({ disk }) => disks.includes(disk)).map(({ device }) => ({ device, root: "/", isRaw: false })),
    ...copies.flatMap((mount) => footprintOf(state, mount) ?? []),
  ];
  return [...new Map(traces.map((trace) => [JSON.stringify(trace), trace])).values()];
}

function hostVolumeOf(
  state: HostState,
  volume: VolumeId | undefined,
  own: readonly KubeletMount[],
  footprints: readonly Footprint[],
  foreignMounts: readonly Mount[],
): HostVolume {
  const isIts = (mount: Mount): boolean => footprints.length > 0 && covers(footprints, footprintOf(state, mount));
  const isWhole = (device: string | undefined): boolean =>
    device !== undefined && covers(footprints, { device, root: "/", isRaw: false });
  const isGone = ({ device }: Footprint): boolean =>
    !device.startsWith("0:") && state.devices?.some((one) => one.device === device) === false;
  const isRawAndGone = ({ place, mount }: KubeletMount): boolean => place.isRaw && mount.isDeleted;
  return {
    volume,
    own,
    footprints,
    extra: foreignMounts.filter(isIts),
    elsewhere: state.namespaces
      .map(({ process, mounts }) => ({ process, mounts: mounts.filter(isIts) }))
      .filter(({ mounts }) => mounts.length > 0),
    open: state.devices?.filter(({ device, hasFilesystem }) => hasFilesystem && isWhole(device)) ?? [],
    hasVanished: footprints.length > 0 ? footprints.every(isGone) : own.length > 0 && own.every(isRawAndGone),
    users: () => state.openFiles().filter(({ mount, device }) => (mount && isIts(mount)) || isWhole(device)),
  };
}

/** Whether anything on the machine has it, on a disk that is there or not. */
export function isHeld({ own, extra, elsewhere, open, footprints, users }: HostVolume): boolean {
  if (own.length + extra.length + elsewhere.length + open.length > 0) return true;
  return footprints.some(({ isRaw }) => isRaw) && users().length > 0;
}
