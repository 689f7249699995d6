// In-tree volumes as their CSI drivers see them. A kubelet translates for itself and hashes the result into the
// VolumeAttachment's name, so each handle must match Kubernetes' csi-translation-lib to the letter.

import { type Fields, integer, text } from "../facts/fields.ts";
import type { StringMap } from "./driver.ts";
import {
  AZURE_DISK_DRIVER,
  AZURE_FILE_DRIVER,
  CINDER_DRIVER,
  EBS_DRIVER,
  ebsHandle,
  GCE_DRIVER,
  gceHandle,
  PORTWORX_DRIVER,
  UNSPECIFIED,
  VSPHERE_DRIVER,
} from "./identity.ts";
import { ROX, RWO, RWX } from "./spec.ts";

/** The PV or pod in which a volume source is written. */
export interface SourceOwner {
  readonly inline: boolean;
  /** The PV's name, or the volume's name within its pod. */
  readonly name: string;
  /** The pod's namespace, or that of the PV's claim. */
  readonly namespace: string;
  readonly labels: Fields;
  readonly annotations: Fields;
  readonly accessModes: readonly string[];
}

export interface Translation {
  readonly driver: string;
  readonly handle: string;
  readonly attributes?: StringMap;
  readonly accessModes?: readonly string[];
  readonly ignoresReadOnly?: boolean;
  readonly secret?: string | undefined;
}

type Translate = (source: Fields, owner: SourceOwner) => Translation | { readonly problem: string };

const ebs: Translate = (source) => {
  const handle = ebsHandle(text(source.volumeID));
  if (handle === undefined) return { problem: `volumeID ${JSON.stringify(source.volumeID)} names no EBS volume` };
  return { driver: EBS_DRIVER, handle, attributes: { partition: String(integer(source.partition) ?? 0) } };
};

function gceRegion(zones: readonly string[]): string | undefined {
  const regions = new Set(zones.map((zone) => /^([^-]*-[^-]*)-[^-]*$/.exec(zone)?.[1]));
  return regions.size === 1 ? [...regions][0] : undefined;
}

const gce: Translate = (source, { inline, labels, accessModes }) => {
  const label = text(labels["failure-domain.beta.kubernetes.io/zone"]) || text(labels["topology.kubernetes.io/zone"]);
  const zones = label.split("__");
  const location = zones.length > 1 ? gceRegion(zones) : label || UNSPECIFIED;
  if (location === undefined) return { problem: `the zones ${JSON.stringify(label)} are not those of one region` };
  const onlyRead = inline ? source.readOnly === true : accessModes.length > 0 && accessModes.every((m) => m === ROX);
  return {
    driver: GCE_DRIVER,
    handle: gceHandle(zones.length > 1 ? "regions" : "zones", location, text(source.pdName)),
    attributes: { partition: String(integer(source.partition) || "") },
    accessModes: [onlyRead ? ROX : RWO],
  };
};

const azureDisk: Translate = (source, { inline }) => {
  const { kind, cachingMode, fsType } = source;
  if (typeof kind === "string" && kind.toLowerCase() !== "managed") {
    return { problem: `an Azure disk of kind ${JSON.stringify(kind)} has no CSI driver; only Managed has` };
  }
  const attributes: Record<string, string> = { kind: "Managed" };
  if (typeof cachingMode === "string" && (cachingMode !== "" || !inline)) attributes.cachingmode = cachingMode;
  if (typeof fsType === "string") attributes.fstype = fsType;
  return { driver: AZURE_DISK_DRIVER, handle: text(source.diskURI), attributes };
};

const azureFile: Translate = (source, { inline, name, namespace, annotations }) => {
  const secretNamespace = typeof source.secretNamespace === "string" ? source.secretNamespace : namespace;
  if (secretNamespace === "") return { problem: "the Azure file share has neither a secretNamespace nor a claim" };
  const secretName = text(source.secretName);
  const account = /azure-storage-account-(.+)-secret/.exec(secretName)?.[1] ?? secretName;
  const group = text(annotations["kubernetes.io/azure-file-resource-group"]);
  const sharename = text(source.shareName);
  return {
    driver: AZURE_FILE_DRIVER,
    handle: [group, account, sharename, name, secretNamespace].join("#"),
    attributes: { sharename },
    accessModes: inline ? [RWX] : undefined,
  };
};

const cinder: Translate = (source) => ({ driver: CINDER_DRIVER, handle: text(source.volumeID) });

const vsphere: Translate = (source) => {
  const storagepolicyname = text(source.storagePolicyName);
  const attributes: StringMap = storagepolicyname === "" ? {} : { storagepolicyname };
  return { driver: VSPHERE_DRIVER, handle: text(source.volumePath), attributes, ignoresReadOnly: true };
};

const portworx: Translate = (source, { inline, annotations }) => {
  const name = text(annotations["openstorage.io/auth-secret-name"]);
  const namespace = text(annotations["openstorage.io/auth-secret-namespace"]);
  return {
    driver: PORTWORX_DRIVER,
    handle: text(source.volumeID),
    accessModes: inline && source.readOnly === true ? [ROX] : undefined,
    ignoresReadOnly: true,
    secret: name !== "" && namespace !== "" ? `${namespace}/${name}` : undefined,
  };
};

/** By the name of the source's field. */
export const MIGRATIONS: ReadonlyMap<string, Translate> = new Map([
  ["awsElasticBlockStore", ebs],
  ["gcePersistentDisk", gce],
  ["azureDisk", azureDisk],
  ["azureFile", azureFile],
  ["cinder", cinder],
  ["vsphereVolume", vsphere],
  ["portworxVolume", portworx],
]);
