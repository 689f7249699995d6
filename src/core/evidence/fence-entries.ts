// When a fence agent's "off" is believed. An entry may lead to another machine, and some agents say "off" of whatever
// they do not understand, so each entry is first held against its node's living kubelet.

import { fenceLeaseName } from "../facts/fence-record.ts";
import { timeMs } from "../facts/fields.ts";
import type { FenceRecord, FenceVerdict, Machine } from "../facts/objects.ts";
import type { NodeView, PlacementFacts } from "../facts/placement-facts.ts";
import { isSameRegistration, recordedMachine } from "./machine.ts";
import type { Coverage, Power, PowerReading } from "./provider.ts";

/** A kubelet renews every 10 s. No machine goes off and comes back within one such gap. */
const UNBROKEN_MS = 12_000;
/** A kubelet that has renewed this often has also posted the ID of its present boot. */
const RENEWALS_TO_SHOW_A_REBOOT = 3;
const RENEWALS_TO_GIVE_UP = 30;

/** Whose power is in question. */
export interface Subject {
  readonly nodeName: string;
  readonly nodeView: Readonly<NodeView>;
  /** The machine that a volume was given to, as far as is on record. It counts once the Node has gone. */
  readonly machine?: Machine | undefined;
}

/** A fence agent's key for a machine is its node's name, and after a slash any plug that comes from the providerID. */
export function splitFenceKey(machineKey: string): { readonly nodeName: string; readonly plug: string | undefined } {
  const [nodeName = "", plug] = machineKey.split("/");
  return { nodeName, plug };
}

/** The key of the machine that has the name now. */
export function presentFenceKey(coverage: Coverage, nodeName: string, { node }: Readonly<NodeView>): string {
  return coverage.machineKey({ nodeName, providerId: node?.machine.providerId ?? "", nodeId: "" }) ?? nodeName;
}

export function subjectOf(placement: PlacementFacts): Subject {
  const { nodeName, nodeView } = placement;
  return { nodeName, nodeView, machine: recordedMachine(placement) };
}

/** Of the stored record and one that is only in memory, the one that counts for this entry. */
export function recordFor(
  { fenceLease, unstoredFenceRecord }: Readonly<NodeView>,
  entry: string,
): FenceRecord | undefined {
  const records = [unstoredFenceRecord, fenceLease?.fenceRecord].filter((record) => record?.entry === entry);
  return records.find((record) => record?.verdict === "off-while-alive") ?? records[0];
}

/** Where nothing names the machine, another may have had the node's name since the record was made. */
function isAbout(record: FenceRecord, { nodeView, machine }: Subject): boolean {
  const known = nodeView.node?.machine ?? machine ?? nodeView.finalState?.machine;
  return known !== undefined && isSameRegistration(record.machine, known);
}

/** Why the entry's "off" would not be believed, and the way out. Undefined when it would, and for a cloud. */
export function doubtAboutEntry(coverage: Coverage, subject: Subject): string | undefined {
  const { nodeName, nodeView } = subject;
  const entry = coverage.entryOf?.(nodeName);
  if (entry === undefined) return undefined;
  const record = recordFor(nodeView, entry);
  if (record?.verdict === "off-while-alive") {
    const forget = `kubectl delete lease -n kube-node-lease ${fenceLeaseName(nodeName)}`;
    return `its fence entry has said "off" while its kubelet was alive; correct the entry, or mend the agent and run: ${forget}`;
  }
  if (record === undefined || !isAbout(record, subject)) {
    return `its fence entry has not been seen "on" while its kubelet was alive; a controller or guard with the same entry records that while the node is up`;
  }
  return record.verdict === "other-machine"
    ? `its fence entry leads to a machine whose UUID is not the Node's systemUUID; correct the entry`
    : undefined;
}

/** The reading as the rules may use it. */
export function believed<Reading extends PowerReading>(
  reading: Reading | undefined,
  coverage: Coverage,
  subject: Subject,
): Reading | undefined {
  const doubt = reading?.power === "stopped" ? doubtAboutEntry(coverage, subject) : undefined;
  return reading && doubt ? { ...reading, power: "unknown", detail: `off is not believed, since ${doubt}` } : reading;
}

/** One reading of an entry, and what its node has shown since just before it. */
export interface Observation {
  readonly machine: Machine;
  readonly bootId: string;
  readonly readyChangedAt: string;
  readonly renewTime: string;
  /** When we heard of that renewal. */
  readonly heardMs: number;
  /** Every renewal has come on time. */
  readonly isUnbroken: boolean;
  /** Set once the agent has answered and the Lease has been read again, so that any later renewal is truly later. */
  readonly answer?: { readonly power: Power; readonly machineUuid: string | undefined };
  readonly renewalsSinceAnswer: number;
}

export function beginObservation({ node, lease, heardMs = 0 }: Readonly<NodeView>): Observation | undefined {
  if (!node || !lease) return undefined;
  const { machine, bootId, readyChangedAt } = node;
  return {
    machine,
    bootId,
    readyChangedAt,
    renewTime: lease.renewTime,
    heardMs,
    isUnbroken: true,
    renewalsSinceAnswer: 0,
  };
}

/** Undefined once the node is another machine, has rebooted or has long shown nothing: there is no more to learn. */
export function followObservation(
  seen: Observation,
  { node, lease, heardMs = 0 }: Readonly<NodeView>,
): Observation | undefined {
  if (!node || !isSameRegistration(node.machine, seen.machine) || node.bootId !== seen.bootId) return undefined;
  if (seen.renewalsSinceAnswer > RENEWALS_TO_GIVE_UP) return undefined;
  if (!lease || lease.renewTime === seen.renewTime) return seen;
  // A lagging watch can shorten the gap by our clock, and a boot that sets the kubelet's clock back can by that one.
  const gapMs = (timeMs(lease.renewTime) ?? 0) - (timeMs(seen.renewTime) ?? 0);
  return {
    ...seen,
    renewTime: lease.renewTime,
    heardMs,
    isUnbroken: seen.isUnbroken && gapMs > 0 && Math.max(gapMs, heardMs - seen.heardMs) <= UNBROKEN_MS,
    renewalsSinceAnswer: seen.renewalsSinceAnswer + (seen.answer ? 1 : 0),
  };
}

/** What an observation has shown, once the machine is known to have run all through the reading. */
export function verdictOf(seen: Observation, { node }: Readonly<NodeView>): FenceVerdict | undefined {
  const { answer, isUnbroken, renewalsSinceAnswer, bootId } = seen;
  if (!answer || !node || renewalsSinceAnswer === 0) return undefined;
  const hasPosted = renewalsSinceAnswer >= RENEWALS_TO_SHOW_A_REBOOT || node.readyChangedAt !== seen.readyChangedAt;
  const isSameBoot = bootId !== "" && node.ready && hasPosted;
  // A machine that was suspended comes back with the boot that it had.
  if (answer.power === "suspended") return isUnbroken ? "off-while-alive" : undefined;
  if (!isUnbroken && !isSameBoot) return undefined;
  if (answer.power === "stopped") return "off-while-alive";
  return isOtherUuid(answer.machineUuid, node.machine.systemUuid) ? "other-machine" : "on-while-alive";
}

function isOtherUuid(one: string | undefined, other: string): boolean {
  return Boolean(one) && Boolean(other) && !isSameUuid(one, other);
}

/** Firmware and hypervisors disagree on the byte order of a UUID's first three fields. */
export function isSameUuid(one: string | undefined, other: string): boolean {
  if (!one || !other) return false;
  const digits = (uuid: string): string => uuid.toLowerCase().replaceAll("-", "");
  const swapped = digits(one).replace(/^(..)(..)(..)(..)(..)(..)(..)(..)/, "$4$3$2$1$6$5$8$7");
  return digits(other) === digits(one) || digits(other) === swapped;
}

/** Whether a verdict adds to what is on record. Nothing but a new entry or a person undoes "off-while-alive". */
export function isNews(record: FenceRecord, nodeView: Readonly<NodeView>): boolean {
  const known = recordFor(nodeView, record.entry);
  if (known?.verdict === "off-while-alive") return false;
  return known?.verdict !== record.verdict || !isSameRegistration(known.machine, record.machine);
}

/** Whether the stored record speaks for no machine that still matters. `isInUse`: some volume is tied to the name. */
export function isObsolete({ fenceLease, node, finalState }: Readonly<NodeView>, isInUse: boolean): boolean {
  const record = fenceLease?.fenceRecord;
  if (!record || record.verdict === "off-while-alive") return false;
  // A later Node may have been another machine's, to which the entry leads now. A new leader would not know of it.
  const isSuperseded = record.registeredMs < ((node ?? finalState)?.createdMs ?? 0);
  return isSuperseded || (!node && !isInUse);
}

const RECHECK_MS = { soonest: 30_000, inDoubt: 300_000, settled: 3_600_000 };

/**
 * When to read a live node's entry again. One that leads to another machine shows it only while that machine is off, so
 * readings come quickly after any kubelet has fallen silent, and ever more slowly from then on.
 */
export function nextCheckAt(checkedMs?: number, silenceMs?: number, inDoubtSinceMs?: number): number {
  if (checkedMs === undefined || (silenceMs !== undefined && silenceMs > checkedMs)) return 0;
  const pause = (sinceMs: number | undefined, longestMs: number): number =>
    sinceMs === undefined ? RECHECK_MS.settled : Math.min(longestMs, Math.max(RECHECK_MS.soonest, checkedMs - sinceMs));
  return checkedMs + Math.min(pause(silenceMs, RECHECK_MS.settled), pause(inDoubtSinceMs, RECHECK_MS.inDoubt));
}
