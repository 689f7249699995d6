// Puts the catalogue's tests to a placement, for a running mooring and for a snapshot alike.

import { describeError } from "../attachment/calls.ts";
import { isRecorded, podsKeptWaiting } from "../attachment/holding.ts";
import type { Placement } from "../attachment/placement.ts";
import { troubleWith } from "../evidence/mounts.ts";
import type { DiskReading } from "../evidence/provider.ts";
import { hasUnrecordedMount } from "../evidence/unrecorded-mounts.ts";
import type { PodFacts, PvFacts } from "../facts/objects.ts";
import { isWaiting } from "../facts/wants.ts";
import { CATALOGUE } from "./catalogue.ts";
import { AT_ONCE, type Entry, type Found, OPERATION_MS, type Placed, type Subject } from "./entry.ts";
import { FINDING_CODES, type FindingCode } from "./finding.ts";
import { type FailedCall, failureOf, machineTrouble, recordedError, type Wait } from "./waits.ts";

/** One thing that is not as it should be. It becomes a finding if it outlasts `normalMs`. */
export interface Problem extends Found {
  readonly code: FindingCode;
  readonly normalMs: number;
  readonly onlyIfLasting?: boolean;
  /** Other codes that fit, and follow from this one. */
  readonly consequences?: readonly FindingCode[];
}

const ALL = FINDING_CODES.map((code) => ({ code, entry: CATALOGUE[code] }));
const BESIDE_KUBERNETES = ALL.filter(({ entry }) => entry.besideKubernetes);

/** Every entry that fits, causes first. */
export function problemsOf(
  placement: Placement,
  wait: Wait | undefined,
  pvs: readonly PvFacts[],
  { snapshot, reading }: Pick<Subject, "snapshot" | "reading"> = {},
): readonly Problem[] {
  const { volume, nodeName, attachment, state, source } = placement;
  // This includes doctor, which decides as a guard that may do nothing.
  const isBeside = placement.policy.mode === "guard" && !placement.handsOff;
  const failure = unlessRefuted(failureOf(placement, wait), reading);
  const pv = source?.pv ?? placement.contenders.find((other) => other.source?.pv)?.source?.pv ?? pvs[0];
  const subject: Placed = {
    volume,
    pv,
    claim: source?.pv?.claimKey ?? attachment?.record.claim ?? pv?.claimKey ?? "",
    nodeName,
    placement,
    pvs,
    wait,
    machine: machineTrouble(placement),
    failure,
    error: textOf(failure) ?? recordedError(placement) ?? snapshot?.missingDevice(placement),
    orphan: state.orphan,
    listed: state.readings?.shows,
    snapshot,
    reading,
  };
  const problems: Problem[] = [];
  for (const { code, entry } of wait ? ALL : BESIDE_KUBERNETES) {
    const fits = (wait && entry.explains?.(subject)) || (isBeside && entry.besideKubernetes?.(subject));
    if (!fits) continue;
    const trouble = troubleWith(placement);
    problems.push({
      ...subject,
      code,
      suspected: entry.isSuspected?.(subject) ?? false,
      normalMs: entry.normalMs?.(subject) ?? (failure ? AT_ONCE : OPERATION_MS),
      pods: podsWithout(subject, entry),
      fromAgent: trouble?.code === code ? trouble : undefined,
    });
  }
  return problems;
}

/** A recorded error has its gRPC code in its text already. */
function textOf(failure: FailedCall | undefined): string | undefined {
  return failure && (failure.message.startsWith("rpc error") ? failure.message : describeError(failure));
}

/** Drops an error's cause if a reading of the disk, which is newer, refutes it. */
function unlessRefuted(failure: FailedCall | undefined, reading: DiskReading | undefined): FailedCall | undefined {
  if (!failure || reading?.state !== "found") return failure;
  const isRefuted =
    failure.cause === "disk-gone" || (failure.cause === "orphaned-attachment" && reading.holders.length === 0);
  return isRefuted ? { ...failure, cause: undefined } : failure;
}

function podsWithout({ placement, orphan, wait }: Placed, { hitsRunningPods }: Entry): readonly PodFacts[] {
  const hasNoDisk = hitsRunningPods || (!placement.reported && wait !== "report");
  // With `other-node` this node has the volume, so pods that are still starting here do not wait for it.
  const own = placement.pods.filter((pod) => hasNoDisk || (wait !== "other-node" && isWaiting(pod)));
  const holdsIt = isRecorded(placement) || orphan || hasUnrecordedMount(placement);
  return holdsIt ? [...own, ...podsKeptWaiting(placement)] : own;
}

/** An attach that was given up without an answer. The controller notes those on the PV, if there is one. */
export function abandonedAttach(nodeName: string, pv: PvFacts | undefined): Problem {
  const subject = { volume: pv?.spec?.id, pv, claim: pv?.claimKey ?? "", nodeName };
  return { ...subject, code: "orphaned-attachment", suspected: true, normalMs: AT_ONCE, pods: [] };
}
