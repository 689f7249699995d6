// The steps of a volume's life, and how far one volume has come.

import type { Placement } from "../../core/attachment/placement.ts";
import { isGrowing } from "../../core/facts/lifecycle.ts";
import { needsItsVolumes } from "../../core/facts/wants.ts";
import type { FindingCode } from "../../core/findings/finding.ts";
import { rankOf } from "../../core/findings/lead.ts";
import { pvOf } from "../../core/findings/lifecycle/view.ts";
import type { Problem } from "../../core/findings/problems.ts";
import { namespaceOf, someOf } from "../../core/findings/text.ts";
import type { Examination } from "../../snapshot/checks/examine.ts";
import type { DetailedPod } from "../../snapshot/details.ts";

const STEPS = ["claim", "bind", "schedule", "attach", "mount", "resize", "deletion"] as const;
type StepName = (typeof STEPS)[number];

interface LifeStep {
  readonly name: StepName;
  /** `idle` is a step that is not needed, not reached or not known. */
  readonly state: "done" | "waiting" | "stuck" | "idle";
  readonly note: string;
  readonly code?: FindingCode;
}

export interface Life {
  readonly of: string;
  readonly steps: readonly LifeStep[];
}

type Progress = Pick<LifeStep, "state" | "note">;

const done = (note: string): Progress => ({ state: "done", note });
const waiting = (note: string): Progress => ({ state: "waiting", note });
const idle = (note: string): Progress => ({ state: "idle", note });
const NOT_ASKED = idle("not asked for");
const NOT_REACHED = idle("not reached");
const NOT_READ = idle("not read");
const NO_POD = idle("no pod uses it");

const STEP_OF_CODE: Partial<Record<FindingCode, StepName>> = {
  "claim-missing": "claim",
  "claim-unbound": "bind",
  unschedulable: "schedule",
  "stuck-mount": "mount",
  "stuck-resize": "resize",
  "stuck-deletion": "deletion",
};

/** A code that has no step of its own belongs to `attach`, unless it was found on a pod or claim with no attachment. */
function stepOf({ code, placement, cause, nodeName }: Problem): StepName {
  const own = STEP_OF_CODE[code];
  if (own || placement || !cause) return own ?? "attach";
  return code === "volume-gone" ? "bind" : nodeName === "" ? "schedule" : "mount";
}

function nodesOf(pods: readonly DetailedPod[]): string {
  return someOf([...new Set(pods.map(({ nodeName }) => nodeName))]);
}

function scheduling(pods: readonly DetailedPod[]): Progress {
  const homeless = pods.filter(({ nodeName }) => nodeName === "").map(({ key }) => key);
  return homeless.length > 0 ? waiting(`no node yet for ${someOf(homeless)}`) : done(`to ${nodesOf(pods)}`);
}

function attaching(placed: readonly DetailedPod[], placements: readonly Placement[]): Progress {
  const lacking = placed.filter((pod) => !placements.some((one) => one.nodeName === pod.nodeName && one.reported));
  return lacking.length > 0 ? waiting(`not yet to ${nodesOf(lacking)}`) : done(`to ${nodesOf(placed)}`);
}

function mounting(placed: readonly DetailedPod[]): Progress {
  const lacking = placed.filter(({ startup, started }) => (startup ? startup.mounting !== "over" : !started));
  return lacking.length > 0 ? waiting(`not yet shown on ${nodesOf(lacking)}`) : done(`on ${nodesOf(placed)}`);
}

function withFindings(of: string, progress: Partial<Record<StepName, Progress>>, problems: readonly Problem[]): Life {
  const causesFirst = problems.toSorted((one, other) => rankOf(one.code) - rankOf(other.code));
  const steps = STEPS.flatMap((name): LifeStep | readonly [] => {
    const code = causesFirst.find((problem) => stepOf(problem) === name)?.code;
    const known = progress[name];
    if (code) return { name, code, state: "stuck", note: known && known.state !== "idle" ? known.note : "" };
    return known ? { name, ...known } : [];
  });
  return { of, steps };
}

export function lifeOfClaim(key: string, { lookup, problems }: Examination): Life {
  const { snapshot, view } = lookup;
  const claim = view.lifecycle.claim(key);
  const pv = pvOf(key, view.lifecycle);
  const id = pv?.spec?.id;
  const pods = snapshot.claimUsers.get(key).filter((pod) => needsItsVolumes(pod) || pod.startup);
  const placed = pods.filter(({ nodeName }) => nodeName !== "");
  const noPod = snapshot.knows("pods", namespaceOf(key)) ? NO_POD : NOT_READ;
  const isMissing = snapshot.knows("persistentvolumeclaims", namespaceOf(key));
  const progress = claim?.progress;

  const unready = pods.length === 0 ? noPod : placed.length === 0 || !claim?.bound ? NOT_REACHED : undefined;
  const attaches = id !== undefined && snapshot.cluster.attachRequired(id.driver);
  const attach =
    unready ??
    (!pv || !snapshot.knows("nodes")
      ? NOT_READ
      : attaches
        ? attaching(placed, lookup.placementsOf(id.disk).placements)
        : idle("not needed"));
  const isDeleted = progress?.deletedMs !== undefined;
  const steps = {
    claim: claim ? done("exists") : isMissing ? waiting("does not exist") : NOT_READ,
    bind: !claim ? NOT_REACHED : claim.bound ? done(`to PV ${claim.volumeName}`) : waiting(progress?.phase ?? ""),
    schedule: pods.length > 0 ? scheduling(pods) : noPod,
    attach,
    mount: unready ?? (attach.state === "waiting" ? NOT_REACHED : mounting(placed)),
    resize:
      claim?.bound && progress && isGrowing(progress)
        ? waiting(`from ${progress.capacity} to ${progress.requested}`)
        : NOT_ASKED,
    deletion: isDeleted || pv?.deleting ? waiting(`of the ${isDeleted ? "claim" : "PV"}`) : NOT_ASKED,
  };
  // A released PV still names the claim that it once had.
  const isOwn = (found: Problem): boolean =>
    found.pv && !claim?.bound ? false : found.claim === key && (!found.pv || found.pv === pv || !!found.placement);
  return withFindings(`claim ${key}`, steps, problems.filter(isOwn));
}

/** For a PV that has no claim. */
export function lifeOfPv(name: string, { lookup, problems }: Examination): Life | undefined {
  const pv = lookup.view.lifecycle.pv(name);
  if (!pv?.progress) return undefined;
  const isDue = pv.deleting || (pv.phase !== "Available" && pv.reclaimPolicy === "Delete");
  const steps = { bind: idle(`the PV is ${pv.phase}`), deletion: isDue ? waiting("of the PV") : NOT_ASKED };
  return withFindings(
    `PV ${name}`,
    steps,
    problems.filter((found) => found.pv === pv),
  );
}

/** For a pod's volumes that have no claim, unless they run without a finding. */
export function lifeOfInlineVolumes(pod: DetailedPod, { problems }: Examination): Life | undefined {
  const own = problems.filter(({ claim, pods }) => claim === "" && pods.includes(pod));
  if (own.length === 0 && (pod.claims.length > 0 || !pod.startup)) return undefined;
  const steps = { schedule: scheduling([pod]), mount: pod.nodeName === "" ? NOT_REACHED : mounting([pod]) };
  return withFindings(`the other volumes of ${pod.key}`, steps, own);
}
