// Why its volumes keep a pod from every node.

import { describeAffinity, describeLabels, pinnedNodes } from "../../facts/affinity.ts";
import { hasFinished } from "../../facts/wants.ts";
import * as run from "../commands.ts";
import { quoted, someOf } from "../text.ts";
import { podStep, step, type Words } from "../words.ts";
import {
  type LifecycleView,
  MINUTE_MS,
  type Node,
  type Pv,
  pvOf,
  refusalOf,
  type Stall,
  type StartingPod,
} from "./view.ts";

const ELSEWHERE =
  /volume node affinity conflict|didn't match PersistentVolume's node affinity|no available volume zone/;
const NO_FREE_PV = /didn't find available persistent volumes/;
const SHORTAGE = /Insufficient |Too many pods/;
/** The claim has a finding of its own, or has been mended since the scheduler last tried. */
const CLAIMS_FAULT = /unbound immediate|persistentvolume(claim)? "|PreBind|non-existent pv|not owner/;
const TAINT = /\{[^}]*\}/g;
const ONE_POD = /ReadWriteOncePod/;

export const FREE_SLOTS = "Free the slots of attachments that nothing uses:";
export const RAISING_THE_LIMIT = "Raising the advertised count. The machine's real limit stays where it is.";

/** The scheduler's reasons that need no objects to explain them. */
const REFUSALS: readonly (readonly [RegExp, Pick<Stall, "cause" | "consequences">])[] = [
  [
    /exceed max volume count/,
    {
      cause: {
        summary: "Every node that could run the pod already has as many volumes as its driver allows.",
        steps: [
          step(FREE_SLOTS, "mooring repair"),
          step("If there are none, add a node where the pod's volumes are, or move other pods with volumes away."),
        ],
        unsafe: RAISING_THE_LIMIT,
      },
      consequences: ["attach-limit"],
    },
  ],
  [
    /did not have enough free storage/,
    {
      cause: {
        summary: "No node that could run the pod has room for its new volume, by what the driver reports.",
        steps: [step("Free or add space, or ask for less:", "kubectl get csistoragecapacities -A")],
      },
    },
  ],
  [
    /had no available disk/,
    {
      cause: {
        summary: "A disk that the pod names directly is in use by another pod on every node that could run it.",
        steps: [step("Stop the other pod, or have both mount the disk read-only.")],
      },
    },
  ],
];

interface Bound {
  readonly claim: string;
  readonly pv: Pv;
  readonly affinity: string;
}

type Reason = Omit<Stall, "sinceMs" | "normalMs">;

const isOpen = ({ ready, cordoned }: Node): boolean => ready && !cordoned;

/** A pod that has no node, its bound volumes, and what the scheduler last said of it. */
interface Unscheduled {
  readonly pod: StartingPod;
  readonly view: LifecycleView;
  readonly volumes: readonly Bound[];
  readonly refusal: string;
}

export function emptyZone(pod: StartingPod, view: LifecycleView): Stall | undefined {
  return ifUnscheduled(pod, view, inEmptyZone);
}

export function unschedulable(pod: StartingPod, view: LifecycleView): Stall | undefined {
  return ifUnscheduled(pod, view, whyUnschedulable);
}

function ifUnscheduled(
  pod: StartingPod,
  view: LifecycleView,
  explain: (unscheduled: Unscheduled) => Reason | undefined,
): Stall | undefined {
  if (pod.nodeName !== "" || pod.startup.isGated) return undefined;
  const volumes = pod.claims.flatMap(({ key }) => {
    const pv = pvOf(key, view);
    return pv ? { claim: key, pv, affinity: pv.affinity ?? "" } : [];
  });
  const refusal = refusalOf(pod, view);
  const reason = explain({ pod, view, volumes, refusal });
  const subject = { claim: pod.claims[0]?.key ?? "", error: refusal || undefined };
  return reason && { ...subject, sinceMs: pod.startup.sinceMs, normalMs: MINUTE_MS / 2, ...reason };
}

/** One of the pod's disks is in a zone that has no schedulable node. */
function inEmptyZone({ view, volumes, refusal }: Unscheduled): Reason | undefined {
  if (!canCompare(volumes, view)) {
    const [, total, refused, why = ""] = /^0\/(\d+) nodes are available: (\d+) ([^,.]*)/.exec(refusal) ?? [];
    return total === refused && ELSEWHERE.test(why) ? { cause: {}, suspected: true } : undefined;
  }
  if (apart(volumes, view) || pinned(volumes, view) || !view.nodes.some(isOpen)) return undefined;
  const stranded = volumes.find(({ affinity }) => !view.nodesFor(affinity).some(isOpen));
  if (!stranded) return undefined;
  const { claim, affinity } = stranded;
  const summary = `No schedulable node is where the pod's storage is (${describeAffinity(affinity)}).`;
  const places = [...new Set(view.nodes.filter(isOpen).map((node) => describeLabels(affinity, node)))].sort();
  const isUnlabelled = places.some((place) => place.includes("no label"));
  const hint = "a driver's own label appears on a node only once its node plugin runs there";
  const evidence = [`the schedulable nodes have ${someOf(places)}`, ...(isUnlabelled ? [hint] : [])];
  return { cause: { summary, evidence }, claim };
}

function whyUnschedulable(unscheduled: Unscheduled): Reason | undefined {
  const { pod, view, volumes, refusal } = unscheduled;
  const byObjects = canCompare(volumes, view) ? (pinned(volumes, view) ?? apart(volumes, view)) : undefined;
  const [, byRefusal] = REFUSALS.find(([sign]) => sign.test(refusal)) ?? [];
  const reason = byObjects ?? taken(unscheduled) ?? byRefusal;
  if (reason) return reason;
  // A node that suits the volumes may only be short of CPU or memory. An empty zone has its own code.
  if (SHORTAGE.test(refusal) || inEmptyZone(unscheduled)) return undefined;
  if (ELSEWHERE.test(refusal)) return keptAway(volumes);
  if (NO_FREE_PV.test(refusal)) return noFreePv(pod, view);
  return /volume/i.test(refusal.replace(TAINT, "")) && !CLAIMS_FAULT.test(refusal) ? { cause: {} } : undefined;
}

/** Whether enough was read to compare the volumes' node affinity with the nodes. */
function canCompare(volumes: readonly Bound[], view: LifecycleView): boolean {
  return view.knows("nodes") && (volumes.length > 0 || view.knows("persistentvolumes"));
}

function placesOf(volumes: readonly Bound[]): readonly string[] {
  return volumes.flatMap(({ claim, affinity }) => (affinity ? `${claim} needs ${describeAffinity(affinity)}` : []));
}

/** A volume that lives on one node, which is gone or takes no pods. */
function pinned(volumes: readonly Bound[], view: LifecycleView): Reason | undefined {
  const volume = volumes.find(
    ({ affinity }) => pinnedNodes(affinity).length > 0 && !view.nodesFor(affinity).some(isOpen),
  );
  if (!volume) return undefined;
  const { claim, pv, affinity } = volume;
  const [node] = view.nodesFor(affinity);
  const giveUp = step(
    "Only if its data is lost or can be rebuilt, delete the claim and then the pod, to start with an empty volume:",
    `${run.inNamespace(claim, "delete pvc")} --wait=false`,
  );
  const bringBack = node?.ready
    ? step("Once its maintenance is over, open the node:", `kubectl uncordon ${quoted(node.key)}`)
    : step("If the machine and its disk still exist, bring the node back under the same name.");
  const state = node ? (node.ready ? "is cordoned" : "is not ready") : "no longer exists";
  const cause: Partial<Words> = {
    summary: `A volume is local to ${node?.key ?? someOf(pinnedNodes(affinity))}, which ${state}.`,
    evidence: [`PV ${pv.key} needs ${describeAffinity(affinity)}`],
    next: "The pod stays Pending until that node is back. No other node can help.",
    steps: node?.ready ? [bringBack] : [bringBack, giveUp],
    unsafe: "Giving another node that name or label. The pod would find none of its data there.",
  };
  return { cause, claim };
}

/** Each volume suits some node, and none suits them all. */
function apart(volumes: readonly Bound[], view: LifecycleView): Reason | undefined {
  const affinities = new Set(volumes.map(({ affinity }) => affinity).filter(Boolean));
  const [first, ...others] = affinities.size > 1 ? [...affinities].map((one) => new Set(view.nodesFor(one))) : [];
  if (!first || [first, ...others].some(({ size }) => size === 0)) return undefined;
  if ([...first].some((node) => others.every((nodes) => nodes.has(node)))) return undefined;
  const cause = {
    summary: "The pod's volumes are in different zones or on different nodes, so no node can have them all.",
    evidence: placesOf(volumes),
    next: "The pod stays Pending for ever. No new node can help.",
    steps: [
      step("Make one of the claims again where the other is, from a snapshot if it has data."),
      step("Use a class with volumeBindingMode: WaitForFirstConsumer, which puts a pod's volumes together."),
    ],
  };
  return { cause, consequences: ["zone-mismatch"] };
}

/** Another pod has its ReadWriteOncePod claim. */
function taken({ pod, view, volumes, refusal }: Unscheduled): Reason | undefined {
  const holdersOf = (claim: string) => view.usersOf(claim).filter((pod) => pod.nodeName !== "" && !hasFinished(pod));
  const isSaid = ONE_POD.test(refusal);
  const forOnePod = volumes.filter(({ pv }) => pv.isForOnePod).map(({ claim }) => claim);
  const claims = isSaid && volumes.length === 0 ? pod.claims.map(({ key }) => key) : forOnePod;
  const claim = claims.find((key) => holdersOf(key).length > 0) ?? (isSaid ? claims[0] : undefined);
  if (claim === undefined) return undefined;
  const holders = holdersOf(claim);
  const cause = {
    summary: "The claim is ReadWriteOncePod, and another pod has it.",
    evidence: holders.map(({ key, nodeName }) => `${key} on ${nodeName} is the one pod that may use it`),
    next: "The pod stays Pending until the other has gone.",
    steps: [podStep("Give this pod a claim of its own, or stop the other:", ...run.deletePods(holders))],
    unsafe: "Widening the access mode. It is what keeps two writers from the same files.",
  };
  const deadlineMs = holders[0]?.deadlineMs ?? 0;
  return { cause, claim, ...(deadlineMs > (pod.startup.sinceMs ?? 0) && { sinceMs: deadlineMs }) };
}

function keptAway(volumes: readonly Bound[]): Reason {
  const cause = {
    summary: "The nodes that suit the pod's volumes are closed to it by its selector, its affinity or their taints.",
    evidence: placesOf(volumes),
    steps: [step("Let the pod run where its volumes are, or add a node there that it may use:", run.SHOW_ZONES)],
  };
  return { cause, claim: (volumes.find(({ affinity }) => affinity) ?? volumes[0])?.claim ?? "" };
}

function noFreePv({ claims }: StartingPod, view: LifecycleView): Reason {
  const cause = {
    summary: "No node that could run the pod has a free PV for its claim, or is one that its class may provision for.",
    steps: [
      step("Check the free PVs' node affinity and the class's allowedTopologies against the nodes:", run.SHOW_ZONES),
    ],
  };
  return { cause, claim: claims.find(({ key }) => !view.claim(key)?.bound)?.key ?? "" };
}
