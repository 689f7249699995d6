import { believed, subjectOf } from "../evidence/fence-entries.ts";
import { isDismissed } from "../evidence/listed-elsewhere.ts";
import { currentNodeId } from "../evidence/machine.ts";
import { machineKeyOf } from "../evidence/power.ts";
import { isSameNodeId } from "../evidence/readings.ts";
import type { PairFacts, VolumeFacts } from "../facts/placement-facts.ts";
import { mayBeSameDisk } from "../volumes/identity.ts";
import { isSingleNode } from "../volumes/spec.ts";
import { wasOffered } from "./holding.ts";
import type { Pair, Situation } from "./placement.ts";
import type { History } from "./state.ts";
import { accessOf, admitsOnlyReaders } from "./writers.ts";

export type Histories = (key: string) => History;

type Linking = Pair & { readonly rivals: Pair[]; readonly twins: Pair[] };

export function relatePairs(volume: VolumeFacts, histories: Histories, situation: Situation): readonly Pair[] {
  const ignoredPvs = volume.pvs.flatMap(({ pv }) => (pv.ignored && pv.spec ? [pv.spec.id] : []));
  const { provider, drivers } = situation;
  // An attacher sees no pods, so there the controller alone keeps writers apart.
  const isForReaders = situation.policy.mode !== "attacher" && volume.pairs.some(admitsOnlyReaders);
  const pairs = volume.pairs.map((facts): Linking => {
    const known = histories(facts.key);
    const history = known.stray && isDismissed(known.stray, volume.pvs) ? { ...known, stray: undefined } : known;
    const access = isForReaders ? accessOf(facts) : undefined;
    const machineKey = provider && machineKeyOf(facts, history, provider.coverage);
    // Spelled out, as spreading the facts and the situation costs more than the rest of most decisions.
    return {
      key: facts.key,
      volume: facts.volume,
      nodeName: facts.nodeName,
      site: facts.site,
      attachment: facts.attachment,
      wants: facts.wants,
      pods: facts.pods,
      source: facts.source,
      reported: facts.reported,
      inUse: facts.inUse,
      heldThrough: facts.heldThrough,
      nodeHasIgnoredVolume: facts.nodeHasIgnoredVolume,
      nowMs: situation.nowMs,
      policy: situation.policy,
      awaitsDriver: situation.awaitsDriver,
      surveyedAtMs: situation.surveyedAtMs,
      vettedAtMs: situation.vettedAtMs,
      ownDetaches: situation.ownDetaches,
      drivers,
      provider,
      history,
      machineKey,
      power:
        machineKey === undefined
          ? undefined
          : provider && believed(provider.power(machineKey), provider.coverage, subjectOf(facts)),
      driver: facts.volume.kind === "csi" ? drivers.get(facts.volume.driver) : undefined,
      access,
      singleNode:
        access === "writes" ||
        [facts.source, ...facts.wants].some((source) => source !== undefined && isSingleNode(source.spec)),
      handsOff: isHandsOff(facts) || ignoredPvs.some((id) => mayBeSameDisk(id, facts.volume)),
      rivals: [],
      twins: [],
    };
  });
  // A volume shared by thousands of nodes has no neighbours to find, and must not cost their square.
  const isPlainlyShared =
    pairs.every((pair) => !pair.singleNode && pair.access !== "unknown") &&
    new Set(pairs.map((pair) => pair.nodeName)).size === pairs.length;
  if (isPlainlyShared) return pairs;
  for (const pair of pairs) {
    for (const other of pairs) {
      if (other === pair || !mayBeSameDisk(pair.volume, other.volume)) continue;
      if (other.nodeName === pair.nodeName) pair.twins.push(other);
      else if ((excludes(pair, other) || excludes(other, pair)) && !isListingOf(other, pair)) pair.rivals.push(other);
    }
  }
  return pairs;
}

/** A mount that may be writable keeps newcomers out, but is no reason to trouble nodes that read already. */
function excludes(pair: Pair, other: Pair): boolean {
  return pair.singleNode || (pair.access === "unknown" && !wasOffered(other));
}

/** An attacher sees no Nodes, so it knows a listed machine by its ID alone. */
function isListingOf({ history: { stray } }: Pair, pair: Pair): boolean {
  return stray !== undefined && isSameNodeId(stray.nodeId, pair.attachment?.nodeId ?? currentNodeId(pair));
}

function isHandsOff({ site: { node }, attachment, heldThrough }: PairFacts): boolean {
  if (attachment?.ignored || node?.ignored) return true;
  // A kubelet that attaches for itself does not take part in the handshake. What we gave it earlier is still ours.
  return node !== undefined && !node.managed && !attachment?.record.machine && !heldThrough;
}
