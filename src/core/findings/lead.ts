// Several problems with one volume become one finding: the cause, with the rest as its consequences.

import { isRecorded } from "../attachment/holding.ts";
import { FINDING_CODES, type FindingCode } from "./finding.ts";
import { inOrder } from "./lifecycle/view.ts";
import type { Problem } from "./problems.ts";

export function rankOf(code: FindingCode): number {
  return FINDING_CODES.indexOf(code);
}

export function keyOf({ code, volume, pv, claim, nodeName, pods, fromAgent }: Problem): string {
  return `${code} ${volume?.uniqueName ?? (claim || pv?.key || pods[0]?.key || fromAgent?.evidence[0])} ${nodeName}`;
}

/** The problems of pods, claims and PVs that have the same place are one finding. */
export function placeOf({ pv, claim, pods, nodeName }: Problem): string {
  return `${pv?.key ?? (claim || pods[0]?.key)} ${nodeName}`;
}

/** Its rank, except that trouble with a machine that only wants the volume comes after that of one that has it. */
function precedenceOf({ code, placement }: Problem): number {
  const lastOfMachines = rankOf("node-down");
  return rankOf(code) <= lastOfMachines && placement && !isRecorded(placement) ? lastOfMachines + 0.5 : rankOf(code);
}

/** The problem that explains the others, with all their pods. A proven cause beats a suspected one of its kind. */
export function leadOf(problems: readonly Problem[]): Problem | undefined {
  const [lead] = problems.toSorted(
    (one, other) =>
      precedenceOf(one) - precedenceOf(other) ||
      Number(one.suspected === true) - Number(other.suspected === true) ||
      Number(other.orphan !== undefined) - Number(one.orphan !== undefined) ||
      (keyOf(one) < keyOf(other) ? -1 : 1),
  );
  if (lead === undefined) return undefined;
  const codes = new Set(problems.flatMap(({ code, consequences = [] }) => [code, ...consequences]));
  codes.delete(lead.code);
  return {
    ...lead,
    pods: inOrder(new Set(problems.flatMap(({ pods }) => pods))),
    consequences: [...codes].sort((one, other) => rankOf(one) - rankOf(other)),
  };
}
