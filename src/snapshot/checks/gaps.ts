import { FULL_DUMP } from "../../core/findings/commands.ts";
import { count, namespaceOf, someOf } from "../../core/findings/text.ts";
import { coversNothing, unansweredLines } from "../../core/findings/unanswered.ts";
import type { SnapshotResource } from "../sink.ts";
import type { Snapshot } from "../snapshot.ts";
import type { Examination } from "./examine.ts";

/** What goes unseen without each kind. Leases only sharpen the age of a finding, and StorageClasses its cause. */
const LOSSES: readonly (readonly [SnapshotResource, string])[] = [
  ["nodes", "dead nodes and stuck unmounts"],
  ["volumeattachments", "failing attaches and detaches"],
  ["persistentvolumes", "which disk a claim means"],
  ["pods", "who wants a volume"],
  ["csinodes", "missing drivers and replaced machines"],
];

interface Gaps {
  readonly lines: readonly string[];
  /** Something may be stuck that these objects could not show. */
  readonly areSerious: boolean;
}

function hasAny(keys: Iterable<string>, namespace: string): boolean {
  for (const key of keys) if (namespaceOf(key) === namespace) return true;
  return false;
}

/** Why finding nothing in the namespace says nothing of the one that was meant. */
function doubtAbout(namespace: string, snapshot: Snapshot): string | undefined {
  const { readSummary, objects } = snapshot;
  if (readSummary.namespace === "absent") return "there is no such namespace; see kubectl get namespaces";
  if (readSummary.known.has("pods") && !snapshot.knows("pods", namespace)) return "the input has no list of its pods";
  const keys = [objects.pods.keys(), objects.podsWithoutVolumes, objects.claims.keys()];
  if (readSummary.namespace === "exists" || keys.some((some) => hasAny(some, namespace))) return undefined;
  return "nothing to check there, as no pod or claim that was read is in it; check its name";
}

/** The unread kinds in which a volume could be stuck although nothing that was read points to it. */
function kindsThatCouldHide(
  { readSummary, objects }: Snapshot,
  namespace: string | undefined,
): readonly SnapshotResource[] {
  const mayHaveVolumes = namespace === undefined || hasAny(objects.claims.keys(), namespace);
  // A list of several kinds leaves out those that it found none of, but every cluster has nodes and pods.
  const refused = (["volumeattachments", "persistentvolumes"] as const).filter((kind) => readSummary.unread.has(kind));
  return mayHaveVolumes ? ["pods", "nodes", ...refused] : ["pods"];
}

export function gapsOf(examination: Examination): Gaps {
  const { namespace, checked, blindSpots, idleProvider, doubtedEntries } = examination;
  const { snapshot } = examination.lookup;
  const { readSummary, objects } = snapshot;
  const unread = examination.unread.size;
  const spots = [...blindSpots.values()];
  const needed = new Set([...kindsThatCouldHide(snapshot, namespace), ...spots.flatMap(({ kinds }) => kinds)]);
  const hasVolumes = checked > 0 || objects.pvs.size > 0 || objects.claims.size > 0 || unread > 0;
  const missing = LOSSES.filter(
    ([resource]) =>
      !readSummary.known.has(resource) && (hasVolumes || needed.has(resource) || readSummary.unread.has(resource)),
  );
  if (needed.has("events")) missing.push(["events", "failing mounts"]);
  const isUnbound = [...objects.claims.values()].some(({ progress }) => progress?.phase === "Pending");
  if (isUnbound && !readSummary.known.has("storageclasses"))
    missing.push(["storageclasses", "why a claim is not bound"]);
  const lines = missing.map(
    ([resource, loss]) => `${loss}: ${readSummary.unread.get(resource) ?? `the input has no list of ${resource}`}`,
  );
  for (const [resource, reason] of readSummary.unread) {
    if (resource !== "leases" && resource !== "storageclasses" && !missing.some(([one]) => one === resource))
      lines.push(`${resource}: ${reason}`);
  }
  const doubt = namespace === undefined ? undefined : doubtAbout(namespace, snapshot);
  if (doubt) lines.push(`namespace ${namespace}: ${doubt}`);
  const lacksCore = missing.some(([resource]) => needed.has(resource));
  if (unread > 0 && !lacksCore && !doubt) {
    const scope = readSummary.known.get("pods");
    const where = scope === undefined || scope === "all" ? "" : `; pods were read only in ${someOf([...scope])}`;
    lines.push(`${count(unread, "volume")} whose pods, claims or PVs were not all read${where}`);
  }
  const unanswered = spots.flatMap((spot) => spot.unanswered);
  lines.push(...unansweredLines(unanswered));
  if (idleProvider) lines.push(coversNothing(idleProvider));
  for (const [why, nodes] of doubtedEntries ?? []) lines.push(`the power of ${nodes.toSorted().join(", ")}: ${why}`);
  const lacksObjects = lacksCore || unread > 0;
  if (lacksObjects && readSummary.unread.size === 0) {
    lines.push(
      `a full dump comes from mooring dump, which also records the kinds that a cluster has none of, or from: ${FULL_DUMP}`,
    );
  }
  const lacksAnswers = idleProvider !== undefined || unanswered.some(({ isSerious }) => isSerious);
  return { lines, areSerious: lacksObjects || lacksAnswers || doubt !== undefined };
}
