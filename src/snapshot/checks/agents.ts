// What the nodes' agents have found, whether or not an attachment waits for it.

import type { Placement } from "../../core/attachment/placement.ts";
import { isOverdue } from "../../core/evidence/mounts.ts";
import type { MountTrouble } from "../../core/facts/mount-report.ts";
import { parseUniqueName } from "../../core/volumes/identity.ts";
import type { Case } from "./case.ts";
import type { Surveyor } from "./survey.ts";

export function agentCases(surveyor: Surveyor): readonly Case[] {
  const { objects, nowMs } = surveyor.snapshot;
  return [...objects.nodes.values()].flatMap(({ key, mounts }) =>
    mounts && !isOverdue(mounts, nowMs) ? mounts.troubles.map((trouble) => caseOf(trouble, key, surveyor)) : [],
  );
}

function caseOf(trouble: MountTrouble, nodeName: string, surveyor: Surveyor): Case {
  const volume = parseUniqueName(trouble.volume);
  const survey = volume && surveyor.survey(volume.disk);
  const isIt = (placement: Placement): boolean =>
    placement.nodeName === nodeName && placement.volume.uniqueName === trouble.volume;
  const placement = survey?.placements.find(isIt);
  const pv = placement?.source?.pv ?? survey?.pvs[0];
  return {
    code: trouble.code,
    suspected: false,
    quietMs: 0,
    volume,
    pv,
    claim: pv?.claimKey ?? "",
    nodeName,
    pods: trouble.code === "dead-mount" ? (placement?.pods ?? []) : [],
    placement,
    reading: undefined,
    error: undefined,
    consequences: [],
    trouble,
  };
}
