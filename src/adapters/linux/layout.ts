// Where the kubelet keeps CSI volumes. Paths here are relative to its root.
import type { VolumeId } from "../../core/volumes/identity.ts";
import { sha256 } from "../../util/sha256.ts";

export const CSI_PLUGIN = "plugins/kubernetes.io/csi";
export const BLOCK_PLUGIN = `${CSI_PLUGIN}/volumeDevices`;
export const POD_CSI_VOLUMES = "volumes/kubernetes.io~csi";
export const DATA_FILE = "vol_data.json";

export interface Place {
  /** `staging` is the volume's one mount for the node. The others are a pod's. */
  readonly kind: "staging" | "pod" | "subpath";
  readonly path: string;
  readonly isRaw: boolean;
  /** The directory whose `vol_data.json` says which volume this is. */
  readonly home: string;
  readonly podUid?: string | undefined;
  /** Its PersistentVolume's name, unless the volume is inline. */
  readonly specName?: string | undefined;
  /** As `digestOf` gives it. */
  readonly digest?: string | undefined;
}

export function digestOf({ driver, handle }: VolumeId): string {
  return `${driver}/${sha256(handle)}`;
}

export function podHome(podUid: string, specName: string): string {
  return `pods/${podUid}/${POD_CSI_VOLUMES}/${specName}`;
}

type Shape = readonly [kind: Place["kind"], pattern: RegExp];

const shape = (kind: Place["kind"], pattern: string): Shape => [
  kind,
  new RegExp(`(?:^|/)(${pattern.replaceAll(".", "\\.").replace(/<(\w+)>/g, "(?<$1>[^/]+)")})$`),
];

const SHAPES: readonly Shape[] = [
  shape("staging", `${BLOCK_PLUGIN}/staging/<specName>(?:/[^/]+)?`),
  shape("pod", `${BLOCK_PLUGIN}/publish/<specName>/<podUid>`),
  shape("pod", `${BLOCK_PLUGIN}/<specName>/dev/<podUid>`),
  shape("staging", `${CSI_PLUGIN}/pv/<specName>/globalmount`),
  // Some drivers, Ceph's among them, mount one level down.
  shape("staging", `${CSI_PLUGIN}/<driver>/<hash>/globalmount(?:/[^/]+)?`),
  shape("pod", `pods/<podUid>/${POD_CSI_VOLUMES}/<specName>/mount`),
  shape("subpath", "pods/<podUid>/volume-subpaths/<specName>/[^/]+/[^/]+"),
];

/** Goes by the end of the path, so that it also knows the kubelet's mounts under whatever prefix a container has them. */
export function placeOf(anyPath: string): Place | undefined {
  for (const [kind, pattern] of SHAPES) {
    const match = pattern.exec(anyPath);
    if (!match) continue;
    const path = match[1] ?? "";
    const { podUid, specName = "", driver, hash } = match.groups ?? {};
    const isRaw = path.startsWith(`${BLOCK_PLUGIN}/`);
    const digest = hash && `${driver}/${hash}`;
    const stagingHome = `${CSI_PLUGIN}/${digest ?? `pv/${specName}`}`;
    const home = isRaw ? `${BLOCK_PLUGIN}/${specName}/data` : podUid ? podHome(podUid, specName) : stagingHome;
    return { kind, path, isRaw, home, podUid, specName: specName || undefined, digest };
  }
  return undefined;
}

/** A static pod's directory is named by a hash of its manifest, and the API server may know nothing of it. */
export function isApiUid(uid: string): boolean {
  return /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(uid);
}
