import { isRecorded } from "../../core/attachment/holding.ts";
import type { Placement } from "../../core/attachment/placement.ts";
import type { PodFacts, PvFacts } from "../../core/facts/objects.ts";
import { isWaiting } from "../../core/facts/wants.ts";
import { CATALOGUE } from "../../core/findings/catalogue.ts";
import type { Part } from "../../core/findings/entry.ts";
import {
  diskState,
  listsState,
  nodeState,
  podState,
  powerState,
  seenAttachment,
} from "../../core/findings/evidence.ts";
import type { Problem } from "../../core/findings/problems.ts";
import { namespaceOf } from "../../core/findings/text.ts";
import { recordedError } from "../../core/findings/waits.ts";
import type { VolumeId } from "../../core/volumes/identity.ts";
import { attachmentName, type Link } from "../../snapshot/checks/chain.ts";
import type { Examination } from "../../snapshot/checks/examine.ts";
import type { Snapshot } from "../../snapshot/snapshot.ts";
import type { Target } from "./target.ts";

export interface Branch extends Link {
  /** The code of the finding, on the branch that is broken. */
  readonly code?: string | undefined;
  readonly children: readonly Branch[];
}

const MOST_CHILDREN = 30;

function branch(
  name: string,
  notes: readonly (string | false | undefined)[],
  children: readonly Branch[] = [],
): Branch {
  const rest = children.length - MOST_CHILDREN;
  const isSound = (one: Branch): boolean => one.state === "sound" && one.children.every(isSound);
  const shown = rest <= 0 ? children : children.toSorted((one, other) => Number(isSound(one)) - Number(isSound(other)));
  return {
    name,
    notes: notes.filter((note): note is string => Boolean(note)),
    state: "sound",
    children: rest <= 0 ? shown : [...shown.slice(0, MOST_CHILDREN), branch(`and ${rest} more`, [])],
  };
}

/** Builds the tree for one target, and collects the disks, placements, pods and PVs in it. */
export class TreeBuilder {
  readonly disks = new Set<string>();
  readonly placements: Placement[] = [];
  readonly pods = new Set<PodFacts>();
  readonly pvs = new Set<PvFacts>();
  /** Also those that do not exist. */
  readonly claims = new Set<string>();
  readonly #examination: Examination;
  readonly #snapshot: Snapshot;

  constructor(examination: Examination) {
    this.#examination = examination;
    this.#snapshot = examination.lookup.snapshot;
  }

  grow({ kind, name }: Target): readonly Branch[] {
    const { cluster } = this.#snapshot;
    switch (kind) {
      case "pod":
        return [this.#podAsRoot(name)];
      case "claim":
        return [this.#claim(name)];
      case "pv": {
        const claim = cluster.pv(name)?.claimKey;
        return [claim && cluster.claim(claim)?.volumeName === name ? this.#claim(claim) : this.#pv(name)];
      }
      case "node":
        return [this.#nodeAsRoot(name)];
      case "attachment": {
        const attachment = cluster.attachments.named(name);
        const pvName = attachment?.facts.pvName;
        if (pvName !== undefined && !cluster.pv(pvName)) return [this.#pv(pvName)];
        return attachment ? this.#fromDisk(attachment.volume.disk) : [];
      }
      case "disk":
        return this.#fromDisk(name);
    }
  }

  /** Whether the problem is about something in the tree. */
  covers({ volume, pv, claim, pods, placement }: Problem): boolean {
    if (volume !== undefined && this.disks.has(volume.disk)) return true;
    return !placement && ((pv ? this.pvs.has(pv) : this.claims.has(claim)) || pods.some((pod) => this.pods.has(pod)));
  }

  #fromDisk(disk: string): readonly Branch[] {
    const pvs = this.#snapshot.cluster.pvsByDisk.get(disk);
    return pvs.length > 0 ? pvs.flatMap(({ key }) => this.grow({ kind: "pv", name: key })) : [this.#disk(disk)];
  }

  #mark(plain: Branch, part: Part, isAbout: (found: Problem) => boolean, waits = false): Branch {
    const found = this.#examination.problems.find((one) => CATALOGUE[one.code].broken === part && isAbout(one));
    return found ? { ...plain, state: "broken", code: found.code } : waits ? { ...plain, state: "waiting" } : plain;
  }

  #pod(pod: PodFacts, children: readonly Branch[] = [], withNode = false): Branch {
    this.pods.add(pod);
    const place = pod.nodeName === "" ? "not scheduled" : withNode && `on ${pod.nodeName}`;
    const plain = branch(`Pod ${pod.key}`, [podState(pod, this.#snapshot), place], children);
    const found = this.#examination.problems.find((one) => !one.placement && one.pods.includes(pod));
    if (found) return { ...plain, state: "broken", code: found.code };
    return this.#mark(plain, "pod", ({ placement }) => placement?.pods.includes(pod) === true, isWaiting(pod));
  }

  #podAsRoot(key: string): Branch {
    const pod = this.#snapshot.objects.pods.get(key);
    if (!pod) return branch(`Pod ${key}`, ["has no claim and no volume that attaches"]);
    const claims = [...new Set(pod.claims.map((use) => use.key))].map((claim) => this.#claim(claim, pod));
    return this.#pod(pod, [...claims, ...pod.inline.map(({ id }) => this.#disk(id.disk, id))], true);
  }

  #nodeAsRoot(name: string): Branch {
    const { cluster, objects } = this.#snapshot;
    const node = objects.nodes.get(name);
    const disks = this.#snapshot.disks.filter((disk) =>
      this.#examination.lookup.placementsOf(disk).placements.some(({ nodeName }) => nodeName === name),
    );
    const absent = this.#snapshot.knows("nodes") ? "deleted" : "not read";
    const drivers = [...(cluster.nodeView(name).csiNode?.nodeIds ?? [])].map(
      ([driver, id]) => `${driver} knows it as ${id}`,
    );
    const notes = [node ? (node.ready ? "Ready" : "not ready") : absent, node?.cordoned && "cordoned", ...drivers];
    const attached = disks.flatMap((disk) => this.#fromDisk(disk));
    // A pod that no disk has brought into the tree has only volumes that never attach.
    const others = cluster.podsByNode.get(name).flatMap((pod) => (this.pods.has(pod) ? [] : this.#podAsRoot(pod.key)));
    const volumes = [...attached, ...others];
    return branch(`Node ${name}`, volumes.length > 0 ? notes : [...notes, "has no volumes"], volumes);
  }

  #claim(key: string, parent?: PodFacts): Branch {
    this.claims.add(key);
    const claim = this.#snapshot.cluster.claim(key);
    if (!claim) {
      const isMissing = this.#snapshot.knows("persistentvolumeclaims", namespaceOf(key));
      const plain = branch(`Claim ${key}`, [isMissing ? "does not exist" : "not read"]);
      // Under a pod, the pod's branch is the one that is marked broken.
      return this.#mark(plain, "claim", (found) => !parent && found.claim === key, true);
    }
    const volume = claim.volumeName === "" ? [] : [this.#pv(claim.volumeName)];
    // Those that no node's branch shows: unscheduled, ended, or served without attaching.
    const others = this.#snapshot.claimUsers.get(key).filter((pod) => pod !== parent && !this.pods.has(pod));
    const children = [...volume, ...others.map((pod) => this.#pod(pod, [], true))];
    const plain = branch(`Claim ${key}`, [claim.bound ? "Bound" : "not bound"], children);
    return this.#mark(plain, "claim", (found) => found.claim === key, !claim.bound);
  }

  #pv(name: string): Branch {
    const { cluster, objects } = this.#snapshot;
    const pv = objects.pvs.get(name);
    if (!pv) {
      const disks = new Set(cluster.attachments.ofPv(name).map(({ volume }) => volume.disk));
      const state = this.#snapshot.knows("persistentvolumes") ? "does not exist" : "not read";
      return branch(
        `PV ${name}`,
        [state],
        [...disks].map((disk) => this.#disk(disk)),
      );
    }
    this.pvs.add(pv);
    const { spec } = pv;
    const kind = spec ? [spec.accessModes.join(", "), spec.migrated && "in-tree"] : ["a kind that never attaches"];
    const notes = [...kind, pv.phase !== "Bound" && pv.phase, pv.deleting && "being deleted"];
    const plain = branch(`PV ${name}`, notes, spec ? [this.#disk(spec.id.disk, spec.id)] : []);
    return this.#mark(plain, "claim", (found) => found.pv === pv && !this.claims.has(found.claim));
  }

  #disk(disk: string, spelling?: VolumeId): Branch {
    const { lookup } = this.#examination;
    const { placements } = lookup.placementsOf(disk);
    const volume = spelling ?? placements[0]?.volume;
    if (!this.disks.has(disk)) this.placements.push(...placements);
    this.disks.add(disk);
    const reading = volume && lookup.reading(volume);
    const attaches = !volume || this.#snapshot.cluster.attachRequired(volume.driver);
    const idle = placements.length === 0 && (attaches ? "wanted and attached nowhere" : "needs no attaching");
    const ordered = placements.toSorted(
      (one, other) => Number(isRecorded(other)) - Number(isRecorded(one)) || (one.key < other.key ? -1 : 1),
    );
    const ends = ordered.map((placement) => this.#placement(placement));
    const plain = branch(
      `Disk ${volume?.handle || "(not known)"}`,
      [volume?.driver, idle, reading && diskState(reading)],
      ends,
    );
    return this.#mark(plain, "disk", (found) => found.volume?.disk === disk);
  }

  #placement(placement: Placement): Branch {
    const isAbout = (found: Problem): boolean => found.placement?.key === placement.key;
    const seen = seenAttachment(placement);
    const state = attachmentName(placement, this.#snapshot);
    const error = recordedError(placement);
    const plain = seen
      ? branch(`VolumeAttachment ${seen.key}`, [state, error && `error: ${error}`])
      : branch("Attachment", [state]);
    const attachment = this.#mark(plain, "attachment", isAbout, !isRecorded(placement) || seen?.attached === false);
    const lists = listsState(placement);
    const name =
      placement.state.orphan?.isKnown === false
        ? `Machine ${placement.state.orphan.nodeId}`
        : `Node ${placement.nodeName}`;
    const children = [attachment, ...placement.pods.map((pod) => this.#pod(pod))];
    return this.#mark(
      branch(name, [nodeState(placement), lists && `has it ${lists}`, powerState(placement)], children),
      "node",
      isAbout,
    );
  }
}
