import { type Fields, fields, integer, items, text, timeMs } from "../../core/facts/fields.ts";

/** Earlier than any timestamp. */
export const NO_TIME = 0;

function newestOf(newest: number, holder: unknown, names: readonly string[]): number {
  const values = fields(holder);
  let result = newest;
  for (const name of names) result = Math.max(result, timeMs(values[name]) ?? NO_TIME);
  return result;
}

const CREATED = ["creationTimestamp"];
const TIME = ["time"];
const OF_EVENT = ["firstTimestamp", "lastTimestamp", "eventTime", "deprecatedLastTimestamp"];
const OF_SERIES = ["lastObservedTime"];
const OF_LEASE = ["renewTime"];
const OF_TAINT = ["timeAdded"];
const OF_STATUS = ["startTime", "lastPhaseTransitionTime"];
const OF_CONDITION = ["lastHeartbeatTime", "lastTransitionTime", "lastProbeTime"];
const OF_CONTAINER = ["startedAt", "finishedAt"];

/** A pod's deletionTimestamp is a deadline: the deletion was asked for a grace period before it. */
function deletionAskedMs(object: Fields): number {
  const { deletionTimestamp, deletionGracePeriodSeconds } = fields(object.metadata);
  const deadlineMs = timeMs(deletionTimestamp);
  const graceSeconds = integer(deletionGracePeriodSeconds);
  if (deadlineMs === undefined) return NO_TIME;
  if (graceSeconds !== undefined) return deadlineMs - graceSeconds * 1000;
  return object.kind === "Pod" || "containers" in fields(object.spec) ? NO_TIME : deadlineMs;
}

/** The last moment at which a Kubernetes object shows that something happened. */
export function newestInObject(object: Fields): number {
  const spec = fields(object.spec);
  const status = fields(object.status);
  let newest = newestOf(deletionAskedMs(object), object.metadata, CREATED);
  newest = newestOf(newest, object, OF_EVENT);
  newest = newestOf(newest, object.series, OF_SERIES);
  newest = newestOf(newest, spec, OF_LEASE);
  newest = newestOf(newest, status, OF_STATUS);
  newest = newestOf(newest, status.attachError, TIME);
  newest = newestOf(newest, status.detachError, TIME);
  for (const entry of items(fields(object.metadata).managedFields)) newest = newestOf(newest, entry, TIME);
  for (const taint of items(spec.taints)) newest = newestOf(newest, taint, OF_TAINT);
  for (const condition of items(status.conditions)) newest = newestOf(newest, condition, OF_CONDITION);
  for (const container of items(status.containerStatuses)) {
    const { running, terminated } = fields(fields(container).state);
    newest = newestOf(newest, running ?? terminated, OF_CONTAINER);
  }
  return newest;
}

const OF_RECORD = [
  "LaunchTime",
  "CreateTime",
  "creationTimestamp",
  "lastStartTimestamp",
  "lastStopTimestamp",
  "lastSuspendedTimestamp",
  "lastAttachTimestamp",
  "lastDetachTimestamp",
];
const ATTACHED = ["AttachTime"];

export function newestInRecord(record: Fields): number {
  const [, day, time] = /\((\S{10}) (\S{8}) GMT\)/.exec(text(record.StateTransitionReason)) ?? [];
  let newest = newestOf(day ? (timeMs(`${day}T${time}Z`) ?? NO_TIME) : NO_TIME, record, OF_RECORD);
  for (const attachment of items(record.Attachments)) newest = newestOf(newest, attachment, ATTACHED);
  for (const mapping of items(record.BlockDeviceMappings)) newest = newestOf(newest, fields(mapping).Ebs, ATTACHED);
  return newest;
}
