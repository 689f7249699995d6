// Would a volume move if its machine died now? The real rules are asked, about a cluster in which it has.

import type { Ground } from "../evidence/ground.ts";
import { groundFor } from "../evidence/grounds.ts";
import { holdersNode } from "../evidence/machine.ts";
import type { Coverage, DiskReading, PowerReading } from "../evidence/provider.ts";
import { cloudCovers } from "../evidence/readings.ts";
import { SHUT_DOWN } from "../evidence/shutdown-taint.ts";
import type { Cluster } from "../facts/cluster.ts";
import { gather } from "../facts/gather.ts";
import type { PlacementFacts } from "../facts/placement-facts.ts";
import {
  DRY_RUN,
  doubtAboutShutdownTaint,
  doubtsAbout,
  GAPS,
  type Gap,
  type GapCode,
  gapsInEvidence,
} from "../findings/gaps.ts";
import type { VolumeId } from "../volumes/identity.ts";
import { isRecorded } from "./holding.ts";
import type { Placement, Policy, PowerFacts, Situation } from "./placement.ts";
import { failOver, groundToFailOver } from "./plans/failover.ts";
import { isSelected } from "./plans/plan.ts";
import { isWithheld } from "./plans/repairs.ts";
import { relatePlacements } from "./relate.ts";
import { isDryRun, REPAIRS } from "./repairs.ts";
import { type AttachmentState, INITIAL_STATE } from "./state.ts";

/** What mooring would be let do. */
export interface Access {
  /** What would keep every volume, such as a missing permission. */
  readonly gaps: readonly Gap[];
  /** The API server would refuse these steps. A guard can do with either. */
  readonly refusedSteps: readonly ("taint" | "delete")[];
}

/** What has been learnt by asking, while all is well. */
export interface Survey extends Access {
  readonly policy: Policy;
  /** The provider's, or else that of the cloud's shutdown taint. */
  readonly coverage: Coverage | undefined;
  readonly nowMs: number;
  /** Undefined if it was not asked for. */
  power(machineKey: string): PowerReading | undefined;
  disk(handle: string): DiskReading | undefined;
}

/** From the worst to the best. `excluded` is what an operator has told mooring to leave alone. */
export const VERDICTS = ["uncovered", "unknown", "covered", "excluded"] as const;
export type Verdict = (typeof VERDICTS)[number];

export interface Forecast {
  readonly volume: VolumeId;
  readonly nodeName: string;
  /** As `namespace/name`, or empty. */
  readonly claim: string;
  readonly machineKey: string | undefined;
  /** The provider can be asked about the disk too. */
  readonly isInCloud: boolean;
  readonly verdict: Verdict;
  /** What the evidence would give, even if something else is missing. */
  readonly ground: Ground | undefined;
  readonly gaps: readonly Gap[];
}

const TAINT_REFUSED: AttachmentState = {
  ...INITIAL_STATE,
  retries: { taint: { failures: 1, atMs: Number.POSITIVE_INFINITY, reason: "" } },
};
const GAP_ORDER = Object.keys(GAPS);

export function worstOf(verdicts: readonly Verdict[]): Verdict | undefined {
  return VERDICTS.find((verdict) => verdicts.includes(verdict));
}

export function firstCodeOf(gaps: readonly Gap[]): GapCode | undefined {
  return inOrder(gaps)[0]?.code;
}

function inOrder(gaps: readonly Gap[]): readonly Gap[] {
  return gaps.toSorted((one, other) => GAP_ORDER.indexOf(one.code) - GAP_ORDER.indexOf(other.code));
}

/** The disks that some node may hold. */
export function heldDisks(cluster: Cluster): readonly string[] {
  const attached = [...cluster.attachments.all()].map(({ volume }) => volume.disk);
  return [...new Set([...attached, ...cluster.entriesByDisk.keys()])];
}

/** One for each node that has the disk. What a deleted or replaced machine holds is a matter for findings. */
export function forecastsFor(cluster: Cluster, disk: string, survey: Survey): readonly Forecast[] {
  const facts = gather(cluster, disk);
  const situation = situationAfterDeath(survey);
  const relate = (placements: readonly PlacementFacts[]): readonly Placement[] =>
    relatePlacements({ ...facts, placements }, () => INITIAL_STATE, situation);
  const dead = facts.placements.map(afterDeath);
  const cleared = relate(dead.map((placement) => ({ ...placement, pods: [], wants: [] })));
  return relate(dead).flatMap((placement, at) =>
    isRecorded(placement) && holdersNode(placement)
      ? forecast(placement, cleared[at] ?? placement, survey, cluster.nodeView(placement.nodeName).node?.ready === true)
      : [],
  );
}

/** The disk's placements, each as if its kubelet had fallen silent while nothing showed its machine off. */
export function placementsIfHung(cluster: Cluster, disk: string, survey: Survey): readonly Placement[] {
  const facts = gather(cluster, disk);
  const situation = situationAfterDeath({ ...survey, power: () => undefined });
  return relatePlacements({ ...facts, placements: facts.placements.map(afterDeath) }, () => INITIAL_STATE, situation);
}

function afterDeath(placement: PlacementFacts): PlacementFacts {
  const { nodeView } = placement;
  const node = nodeView.node && { ...nodeView.node, ready: false };
  return { ...placement, nodeView: { ...nodeView, node, heardMs: 0 } };
}

function situationAfterDeath({ policy, coverage, nowMs, power }: Survey): Situation {
  const whenStopped = (key: string): PowerFacts | undefined => {
    // A shutdown taint has no one to ask beforehand.
    const now = coverage?.missesRestarts ? SHUT_DOWN : power(key);
    const readsAsOff = now?.power === "running" && now.doubtIfStopped === undefined;
    return (
      now && {
        ...now,
        power: readsAsOff ? "stopped" : now.power,
        atMs: nowMs,
        watchedSinceMs: 0,
        crossCheckedMs: nowMs,
      }
    );
  };
  return {
    nowMs,
    // A dry run is one gap, and must not hide the others.
    policy: isDryRun(policy) ? { ...policy, repairs: REPAIRS } : policy,
    drivers: new Map(),
    awaitsDriver: false,
    surveyedAtMs: undefined,
    provider: coverage && { coverage, watchingSinceMs: 0, power: whenStopped, failoverOpensAt: () => 0 },
  };
}

/** `cleared` is the same placement once its pods have gone. */
function forecast(dead: Placement, cleared: Placement, survey: Survey, isReady: boolean): Forecast {
  const { volume, nodeName, machineKey, source } = dead;
  const subject = { volume, nodeName, machineKey, claim: source?.pv?.claimKey ?? "", isInCloud: cloudCovers(dead) };
  if (dead.handsOff || !isSelected(dead)) return { ...subject, verdict: "excluded", ground: undefined, gaps: [] };

  const reading = machineKey === undefined ? undefined : survey.power(machineKey);
  const ground = dead.pods.length === 0 ? groundFor(cleared) : groundFor(cleared) && groundToFailOver(dead);
  const gaps = inOrder([
    ...(ground ? [...gapsInClearing(dead), ...gapsInDetaching(dead, survey)] : gapsInEvidence(dead, reading)),
    ...doubtsAbout(isReady, reading, subject.isInCloud ? survey.disk(volume.handle) : undefined),
    ...doubtAboutShutdownTaint(dead),
    ...survey.gaps,
    ...(isDryRun(survey.policy) ? [DRY_RUN] : []),
  ]);
  return { ...subject, verdict: worstOf(gaps.map(({ code }) => GAPS[code])) ?? "covered", ground, gaps };
}

function gapsInClearing(dead: Placement): readonly Gap[] {
  return dead.pods.flatMap((pod): Gap | [] => {
    // The taint would come first, and this is the step after it.
    const step = failOver({ ...dead, pods: [pod], state: TAINT_REFUSED })?.step;
    if (step && isWithheld(dead, step)) return { code: "action-off", text: "add failover to --actions" };
    const why = pod.forceDeleted ? "is kept by a finalizer" : "tolerates the out-of-service taint for ever";
    return step?.kind === "delete-pod" ? [] : { code: "pod-stays", text: `pod ${pod.key} ${why}; remove that` };
  });
}

function gapsInDetaching(dead: Placement, { refusedSteps }: Survey): readonly Gap[] {
  const { policy, volume, attachment, nodeView } = dead;
  if (policy.mode === "controller") {
    const text = "the controller does not detach this kind of volume; run mooring doctor";
    return volume.kind === "csi" || volume.kind === "direct" ? [] : [{ code: "no-detach", text }];
  }
  // Kubernetes' own controller detaches on seeing the taint. Without one, the guard deletes the VolumeAttachment.
  const step = failOver(dead)?.step;
  const taints = step?.kind === "taint" && !isWithheld(dead, step) && !refusedSteps.includes("taint");
  if (taints || nodeView.node?.ownTaint || nodeView.node?.outOfService) return [];
  const noTaint = "the guard could not taint the node";
  if (!attachment)
    return [{ code: "no-detach", text: `${noTaint}, and a volume with no VolumeAttachment leaves only on a taint` }];
  if (!policy.repairs.includes("release"))
    return [{ code: "action-off", text: `${noTaint}; add release to --actions` }];
  const text = `${noTaint}; grant "delete" on "volumeattachments" to mooring's account`;
  return refusedSteps.includes("delete") ? [{ code: "permission", text }] : [];
}
