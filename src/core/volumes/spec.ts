import type { AttachRequest, CsiAccessMode, DriverAbilities, StringMap } from "./driver.ts";
import type { VolumeId } from "./identity.ts";

/** A volume and how to attach it, the same whether it came from a PV or a pod, in-tree or CSI. */
export interface VolumeSpec {
  readonly id: VolumeId;
  readonly accessModes: readonly string[];
  readonly block: boolean;
  readonly fsType: string;
  readonly mountOptions: readonly string[];
  readonly readOnly: boolean;
  readonly attributes: StringMap;
  /** The controller-publish Secret, as `namespace/name`. */
  readonly secret: string | undefined;
  readonly migrated: boolean;
  /** Why an unusable volume is so. */
  readonly problem: string | undefined;
}

export const RWO = "ReadWriteOnce";
export const RWOP = "ReadWriteOncePod";
export const ROX = "ReadOnlyMany";
export const RWX = "ReadWriteMany";

export function isSingleNode({ accessModes }: VolumeSpec): boolean {
  return accessModes.length > 0 && !accessModes.includes(RWX) && !accessModes.includes(ROX);
}

/** One node may write, or many may read. */
export function isSharedOnlyForReading({ accessModes }: VolumeSpec): boolean {
  return accessModes.includes(RWO) && accessModes.includes(ROX) && !accessModes.includes(RWX);
}

function csiAccessMode(
  modes: readonly string[],
  { singleNodeMultiWriter }: DriverAbilities,
): CsiAccessMode | undefined {
  if (modes.includes(RWOP)) {
    if (modes.some((mode) => mode !== RWOP)) return undefined;
    return singleNodeMultiWriter ? "SINGLE_NODE_SINGLE_WRITER" : "SINGLE_NODE_WRITER";
  }
  if (modes.includes(RWX)) return "MULTI_NODE_MULTI_WRITER";
  if (modes.includes(ROX)) return modes.includes(RWO) ? undefined : "MULTI_NODE_READER_ONLY";
  if (modes.includes(RWO)) return singleNodeMultiWriter ? "SINGLE_NODE_MULTI_WRITER" : "SINGLE_NODE_WRITER";
  return undefined;
}

/** Undefined when CSI has no access mode for the volume's combination. */
export function attachRequest(
  spec: VolumeSpec,
  nodeId: string,
  abilities: DriverAbilities,
  defaultFsType: string,
): AttachRequest | undefined {
  const mode = csiAccessMode(spec.accessModes, abilities);
  if (mode === undefined) return undefined;
  return {
    handle: spec.id.handle,
    nodeId,
    access: spec.block
      ? { type: "block" }
      : { type: "mount", fsType: spec.fsType || defaultFsType, mountFlags: spec.mountOptions },
    mode,
    readOnly: spec.readOnly && abilities.publishesReadOnly,
    attributes: spec.attributes,
  };
}
