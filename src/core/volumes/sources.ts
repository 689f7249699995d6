import { type Fields, fields, integer, isFields, text, textMap, texts } from "../facts/fields.ts";
import {
  AZURE_DISK_DRIVER,
  CINDER_DRIVER,
  csiVolume,
  EBS_DRIVER,
  fcVolume,
  GCE_DRIVER,
  iscsiVolume,
  PORTWORX_DRIVER,
  rbdVolume,
  unusableVolume,
  type VolumeId,
  VSPHERE_DRIVER,
} from "./identity.ts";
import { MIGRATIONS, type SourceOwner } from "./migration.ts";
import { RWO, type VolumeSpec } from "./spec.ts";

export const FLEX_PLUGIN_PREFIX = "flexvolume-";

const NO_ATTRIBUTES = Object.freeze({});

/**
 * Reads a PV's spec or one entry of a pod's `volumes`. Undefined for volumes that never attach, such as NFS, a
 * ConfigMap or an inline `csi` volume.
 */
export function attachableSpec(holder: Fields, owner: SourceOwner): VolumeSpec | undefined {
  for (const field in holder) {
    const source = holder[field];
    const particulars = isFields(source) ? readSource(field, source, owner) : undefined;
    if (particulars === undefined) continue;
    const { id, problem } = particulars;
    const isNameless = id.handle === "" || id.driver === "";
    return {
      id: isNameless ? invalidVolume(field, owner) : id,
      accessModes: particulars.accessModes ?? owner.accessModes,
      block: holder.volumeMode === "Block",
      fsType: text(fields(source).fsType),
      mountOptions: texts(holder.mountOptions),
      readOnly: particulars.readOnly ?? fields(source).readOnly === true,
      attributes: particulars.attributes ?? NO_ATTRIBUTES,
      secret: particulars.secret,
      migrated: MIGRATIONS.has(field),
      problem: isNameless ? `its ${field} source names no disk` : problem,
    };
  }
  return undefined;
}

/** The drivers of the in-tree disks that a pod can name without a PV. */
const INLINE_DISK_DRIVERS = [EBS_DRIVER, GCE_DRIVER, AZURE_DISK_DRIVER, CINDER_DRIVER, VSPHERE_DRIVER, PORTWORX_DRIVER];

/** All that can be said of such a disk from its name alone. Undefined for other drivers. */
export function specOfInlineDisk(id: VolumeId): VolumeSpec | undefined {
  if (!INLINE_DISK_DRIVERS.includes(id.driver)) return undefined;
  const unknown = { fsType: "", mountOptions: [], attributes: NO_ATTRIBUTES, secret: undefined, problem: undefined };
  return { id, accessModes: [RWO], block: false, readOnly: false, migrated: true, ...unknown };
}

type Particulars = Partial<VolumeSpec> & { readonly id: VolumeId };

function readSource(field: string, source: Fields, owner: SourceOwner): Particulars | undefined {
  switch (field) {
    case "csi":
      return owner.inline ? undefined : readCsi(source);
    case "iscsi":
      return { id: iscsiVolume(`${text(source.targetPortal)}:${text(source.iqn)}:${integer(source.lun) ?? 0}`) };
    case "fc":
      return { id: fcVolume(fcHandle(source)) };
    case "rbd":
      return { id: rbdVolume(text(source.image) && `${text(source.pool) || "rbd"}:${text(source.image)}`) };
    case "flexVolume":
      return { id: unusableVolume(FLEX_PLUGIN_PREFIX + text(source.driver), owner.name) };
    default:
      return readMigrated(field, source, owner);
  }
}

function readCsi(source: Fields): Particulars {
  const secret = source.controllerPublishSecretRef;
  return {
    id: csiVolume(text(source.driver), text(source.volumeHandle)),
    attributes: textMap(source.volumeAttributes),
    secret: isFields(secret) ? `${text(secret.namespace)}/${text(secret.name)}` : undefined,
  };
}

function fcHandle(source: Fields): string {
  const targets = texts(source.targetWWNs);
  const lun = integer(source.lun);
  if (targets.length > 0 && lun !== undefined) return `[${targets.join(" ")}]:${lun}`;
  const wwids = texts(source.wwids);
  return wwids.length > 0 ? `[${wwids.join(" ")}]` : "";
}

function readMigrated(field: string, source: Fields, owner: SourceOwner): Particulars | undefined {
  const translation = MIGRATIONS.get(field)?.(source, owner);
  if (translation === undefined) return undefined;
  if ("problem" in translation) return { id: invalidVolume(field, owner), problem: translation.problem };
  return {
    id: csiVolume(translation.driver, translation.handle),
    accessModes: translation.accessModes ?? (owner.inline ? [RWO] : owner.accessModes),
    readOnly: source.readOnly === true && !translation.ignoresReadOnly,
    attributes: translation.attributes,
    secret: translation.secret,
  };
}

function invalidVolume(field: string, owner: SourceOwner): VolumeId {
  return unusableVolume(field, owner.inline ? `${owner.namespace}/${owner.name}` : owner.name);
}
