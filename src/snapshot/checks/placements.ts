// The controller's cause for each placement, made more exact by what only a diagnosis reads.

import { isThrottled } from "../../core/attachment/calls.ts";
import { isRecorded, isWanted, podsKeptWaiting } from "../../core/attachment/holding.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import { currentNodeId, relationOf } from "../../core/evidence/machine.ts";
import { troubleWith } from "../../core/evidence/mounts.ts";
import type { PodFacts, PvFacts } from "../../core/facts/objects.ts";
import { causeOf, machineTrouble } from "../../core/findings/causes.ts";
import { NO_DEVICE } from "../../core/findings/error-signs.ts";
import type { FindingCode } from "../../core/findings/finding.ts";
import { nodesThatFit } from "../affinity.ts";
import { isWaiting, namespaceOf, type Snapshot } from "../snapshot.ts";
import { seenAttachment, seenNode } from "./assume.ts";
import { type AttacherSigns, askedMs, attacherSigns, isUnanswered, silentDrivers } from "./attachers.ts";
import { type Case, leadOf } from "./case.ts";
import type { Surveyor } from "./survey.ts";

const ATTACHER_QUIET_MS = 60_000;
/** These say that no pod wants the volume, which unread pods might. */
const UNWANTED: readonly FindingCode[] = [
  "node-alive",
  "forgotten-mount",
  "agent-down",
  "stuck-unmount",
  "dangling-attachment",
];
/** These say what is late but not why. */
const LATE: readonly FindingCode[] = ["stuck-attach", "stuck-detach", "attacher-down"];
const IN_TREE_PLUGINS: Readonly<Record<string, string>> = {
  "ebs.csi.aws.com": "kubernetes.io/aws-ebs",
  "pd.csi.storage.gke.io": "kubernetes.io/gce-pd",
  "disk.csi.azure.com": "kubernetes.io/azure-disk",
  "cinder.csi.openstack.org": "kubernetes.io/cinder",
  "csi.vsphere.vmware.com": "kubernetes.io/vsphere-volume",
};

/** How many of a driver's volumes a node has or is being given, and how many it takes. */
export function slotsOf(snapshot: Snapshot, nodeName: string, driver: string): { used: number; limit: number } {
  const used = snapshot.cluster.attachments.onNode(nodeName).filter(({ facts }) => facts.driver === driver).length;
  return { used, limit: snapshot.objects.csiNodes.get(nodeName)?.limits.get(driver) ?? Number.POSITIVE_INFINITY };
}

export function errorOf(placement: Placement): string | undefined {
  const { attachment } = placement;
  if (attachment?.deletedMs !== undefined) return attachment.detachError?.message;
  return attachment?.attached ? undefined : attachment?.attachError?.message;
}

export class PlacementChecks {
  readonly #surveyor: Surveyor;
  readonly #snapshot: Snapshot;
  readonly #attachers: ReadonlyMap<string, AttacherSigns>;
  readonly #silent: ReadonlySet<string>;

  constructor(surveyor: Surveyor) {
    this.#surveyor = surveyor;
    this.#snapshot = surveyor.snapshot;
    this.#attachers = attacherSigns(this.#snapshot);
    this.#silent = silentDrivers(this.#attachers, this.#snapshot.nowMs - ATTACHER_QUIET_MS);
  }

  /** "unread" when the placement may be stuck for all that was read. */
  check(placement: Placement, pvs: readonly PvFacts[]): Case | "unread" | undefined {
    if (this.needsNoController(placement)) return undefined;
    const cause = causeOf(placement);
    const isSpeculation = cause !== undefined && this.#restsOnUnread(placement, cause.code, pvs);
    const late = cause && !isSpeculation ? this.#sharpen(placement, cause.code) : undefined;
    const codes = [this.#machine(placement), late, ...this.#obstacles(placement, late)].filter(
      (code) => code !== undefined,
    );
    if (codes.length === 0) return isSpeculation ? "unread" : undefined;

    const pv = placement.source?.pv ?? placement.contenders.find(({ source }) => source?.pv)?.source?.pv ?? pvs[0];
    const shared = {
      quietMs: cause?.quietMs ?? 0,
      volume: placement.volume,
      pv,
      claim: pv?.claimKey ?? this.#claimsNaming(placement)[0] ?? "",
      nodeName: placement.nodeName,
      placement,
      reading: this.#surveyor.reading(placement.volume),
      error: errorOf(placement) ?? this.#missingDevice(placement),
      consequences: [],
    };
    const trouble = troubleWith(placement);
    return leadOf(
      codes.map((code) => ({
        ...shared,
        code,
        suspected: this.#isSuspected(placement, code),
        pods: affected(placement, code),
        trouble: trouble?.code === code ? trouble : undefined,
      })),
    );
  }

  needsNoController(placement: Placement): boolean {
    const { volume, attachment } = placement;
    const { cluster, runsMooring } = this.#snapshot;
    if (placement.handsOff) return true;
    // Kubernetes' own controller attaches FlexVolumes.
    if (volume.kind === "unusable") return placement.source?.spec.problem === undefined && !runsMooring;
    if (volume.kind !== "csi") return false;
    if (!cluster.attachRequired(volume.driver)) return !attachment?.hasFinalizer;
    // With no CSIDriver objects to say so, a driver that never attaches shows by leaving no trace.
    const leavesNoTrace = !isRecorded(placement) && !placement.inUse && !this.#attachers.has(volume.driver);
    return leavesNoTrace && !this.#snapshot.knows("csidrivers") && !placement.history.orphan;
  }

  #restsOnUnread(placement: Placement, code: FindingCode, pvs: readonly PvFacts[]): boolean {
    if (placement.volume.kind === "unusable" || placement.history.orphan) return false;
    if (!isRecorded(placement)) return placement.volume.kind === "csi" && !this.#snapshot.knows("volumeattachments");
    if (!UNWANTED.includes(code)) return false;
    return !seenNode(placement) || !this.#knowsUsers(placement, pvs);
  }

  /** Whether every pod that could want the volume was read. */
  #knowsUsers(placement: Placement, pvs: readonly PvFacts[]): boolean {
    const snapshot = this.#snapshot;
    const scope = snapshot.intake.known.get("pods");
    if (scope === undefined) return false;
    const isUnbound = ({ key }: PvFacts): boolean =>
      /^(Released|Available)$/.test(snapshot.objects.pvs.get(key)?.phase ?? "");
    const claims = [...pvs.filter((pv) => !isUnbound(pv)).map((pv) => pv.claimKey), ...this.#claimsNaming(placement)];
    if (pvs.length > 0 || claims.length > 0) {
      return claims.every((claim) => claim === "" || snapshot.knows("pods", namespaceOf(claim)));
    }
    // An inline volume may be any pod's. Nobody lists kube-system along with other namespaces except with -A.
    const isEveryNamespace = scope === "all" || (scope.has("kube-system") && scope.size > 1);
    return isEveryNamespace && snapshot.knows("persistentvolumes");
  }

  #claimsNaming({ attachment }: Placement): readonly string[] {
    return attachment?.pvName === undefined ? [] : this.#snapshot.claimsOfPv.get(attachment.pvName);
  }

  /** The controller speaks of a machine only while it waits for it. Here it leads even where release is safe. */
  #machine(placement: Placement): FindingCode | undefined {
    if (placement.volume.kind === "unusable" || (!isRecorded(placement) && placement.wants.length === 0))
      return undefined;
    if (placement.attachment?.record.orphan) return undefined;
    return machineTrouble(placement) ?? (relationOf(placement) === "readdressed" ? "node-replaced" : undefined);
  }

  #sharpen(placement: Placement, code: FindingCode): FindingCode {
    const attachment = seenAttachment(placement);
    const reading = this.#surveyor.reading(placement.volume);
    const late = attachment?.deletedMs === undefined ? "stuck-attach" : "stuck-detach";
    if (reading?.state === "found") {
      const isFree = reading.holders.length === 0 && !attachment?.record.orphan;
      if (code === "disk-gone" || (code === "orphaned-attachment" && isFree)) return late;
    }
    if (code === "disk-gone" && isThrottled({ message: errorOf(placement) ?? "" })) return "throttled";
    if (!attachment || !LATE.includes(code) || !isUnanswered(attachment)) return code;
    const isOvertaken = (this.#attachers.get(attachment.driver)?.lastAnsweredMs ?? 0) > askedMs(attachment);
    return this.#silent.has(attachment.driver) && !isOvertaken ? "attacher-down" : late;
  }

  #obstacles(placement: Placement, late: FindingCode | undefined): readonly FindingCode[] {
    const snapshot = this.#snapshot;
    const { volume, nodeName, attachment, source } = placement;
    const found: FindingCode[] = [];
    const hasWaiters = placement.pods.some(isWaiting);
    const pvName = attachment?.pvName;
    if (pvName !== undefined && snapshot.knows("persistentvolumes") && !snapshot.cluster.pv(pvName)) {
      found.push("volume-gone");
    }
    if (!late && !hasWaiters) return found;
    if (late === "throttled" || volume.kind !== "csi") return found;
    if (late && !isWanted(placement) && placement.history.readings?.shows === "unlisted") found.push("disk-gone");
    if (
      !late &&
      placement.reported &&
      this.#missingDevice(placement) &&
      placement.history.readings?.shows !== "attached"
    ) {
      found.push("phantom-attachment");
    }
    const node = snapshot.objects.nodes.get(nodeName);
    if (!node) return found;
    const isShutOut = !isRecorded(placement) && !late;
    const needsPlugin = (hasWaiters && !isShutOut) || late === "stuck-unmount";
    if (needsPlugin && snapshot.knows("csinodes") && currentNodeId(placement) === undefined)
      found.push("driver-missing");
    const plugins = snapshot.objects.csiNodes.get(nodeName)?.migratedPlugins ?? [];
    const plugin = source?.spec.migrated ? IN_TREE_PLUGINS[volume.driver] : undefined;
    if (hasWaiters && placement.reported && plugin && plugins.length > 0 && !plugins.includes(plugin)) {
      found.push("migration-mismatch");
    }
    if (late !== "stuck-attach" || !isWanted(placement)) return found;
    const affinity = snapshot.objects.pvs.get(source?.pv?.key ?? "")?.affinity ?? "";
    if (nodesThatFit(affinity, [node]).length === 0) found.push("zone-mismatch");
    const { used, limit } = slotsOf(snapshot, nodeName, volume.driver);
    if (used > limit) found.push("attach-limit");
    return found;
  }

  /** The kubelet's complaint that an attached disk has no device. */
  #missingDevice({ pods, source, volume, attachment }: Placement): string | undefined {
    for (const pod of pods.filter(isWaiting)) {
      const isAbout = (message: string): boolean =>
        pod.claims.length + pod.inline.length === 1 ||
        message.includes(`"${source?.pv?.key}"`) ||
        message.includes(volume.handle);
      const event = this.#snapshot.eventsOf(pod).findLast(({ message }) => NO_DEVICE.test(message) && isAbout(message));
      if (event && event.lastMs >= (attachment?.createdMs ?? 0)) return event.message;
    }
    return undefined;
  }

  #isSuspected(placement: Placement, code: FindingCode): boolean {
    const reading = this.#surveyor.reading(placement.volume);
    switch (code) {
      case "orphaned-attachment":
        return !placement.history.orphan && !placement.attachment?.record.orphan;
      case "phantom-attachment":
        return placement.history.readings?.shows !== "detached";
      case "disk-gone":
        // Either alone may be a wrong region or a filtered listing.
        return reading?.state !== "missing" || errorOf(placement) === undefined;
      case "node-replaced":
        return relationOf(placement) === "readdressed";
      case "multi-attach":
        return !seenNode(placement);
      default:
        return false;
    }
  }
}

function affected(placement: Placement, code: FindingCode): readonly PodFacts[] {
  const hasLostIt = ["node-gone", "node-down", "phantom-attachment", "disk-gone"].includes(code);
  const own =
    hasLostIt || (!placement.reported && code !== "unreported-attachment")
      ? placement.pods
      : placement.pods.filter(isWaiting);
  const holdsIt = isRecorded(placement) || placement.history.orphan !== undefined;
  return holdsIt ? [...own, ...podsKeptWaiting(placement)] : own;
}
