import { type VolumeId, VSPHERE_DRIVER } from "./identity.ts";

/** Drivers that can answer OK to a detach while the old machine still reaches the storage. */
const LEAVES_WRITER_CONNECTED: readonly RegExp[] = [
  // Rook puts its namespace before the name.
  /(^|\.)(rbd|cephfs|nfs)\.csi\.ceph\.com$/,
  /^iscsi\.csi\.k8s\.io$/,
  // Only some of Trident's backends revoke access, and the driver's name does not say which one a volume is on.
  /^csi\.trident\.netapp\.io$/,
  // Only DRBD's quorum stops a replica that is cut off.
  /^linstor\.csi\.linbit\.com$/,
  // Its OK says that the request to attach is withdrawn, not that the engine on that machine has stopped.
  /^driver\.longhorn\.io$/,
];

/** Whether a detach ends the old machine's access to the storage, as far as is known of its driver. */
export function detachCutsOff({ kind, driver, handle }: VolumeId): boolean {
  const isFileShare = driver === VSPHERE_DRIVER && handle.startsWith("file:");
  return kind === "csi" && !isFileShare && !LEAVES_WRITER_CONNECTED.some((name) => name.test(driver));
}
