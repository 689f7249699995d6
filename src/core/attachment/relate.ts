import { believed, subjectOf } from "../evidence/fence-entries.ts";
import { isDismissed } from "../evidence/listed-elsewhere.ts";
import { currentNodeId } from "../evidence/machine.ts";
import { machineKeyOf } from "../evidence/power.ts";
import { isSameNodeId } from "../evidence/readings.ts";
import { MultiMap } from "../facts/multimap.ts";
import type { PlacementFacts, VolumeFacts } from "../facts/placement-facts.ts";
import { mayBeSameDisk } from "../volumes/identity.ts";
import { isSingleNode } from "../volumes/spec.ts";
import { ContenderPool, ContenderView, NO_CONTENDERS } from "./contenders.ts";
import { wasOffered } from "./holding.ts";
import type { Contenders, Placement, Situation } from "./placement.ts";
import type { AttachmentState } from "./state.ts";
import { accessOf, admitsOnlyReaders } from "./writers.ts";

export type States = (key: string) => AttachmentState;

type Linking = Placement & { contenders: Contenders; aliases: readonly Placement[] };

export function relatePlacements(volume: VolumeFacts, states: States, situation: Situation): readonly Placement[] {
  const ignoredPvs = volume.pvs.flatMap(({ pv }) => (pv.ignored && pv.spec ? [pv.spec.id] : []));
  const { provider, drivers } = situation;
  // An attacher sees no pods, so there the controller alone keeps writers apart.
  const isForReaders = situation.policy.mode !== "attacher" && volume.placements.some(admitsOnlyReaders);
  const placements = volume.placements.map((facts): Linking => {
    const known = states(facts.key);
    const state = known.orphan && isDismissed(known.orphan, volume.pvs) ? { ...known, orphan: undefined } : known;
    const access = isForReaders ? accessOf(facts) : undefined;
    const machineKey = provider && machineKeyOf(facts, state, provider.coverage, situation.policy.mode);
    // Spelled out, as spreading the facts and the situation costs more than the rest of most decisions.
    return {
      key: facts.key,
      volume: facts.volume,
      nodeName: facts.nodeName,
      nodeView: facts.nodeView,
      attachment: facts.attachment,
      wants: facts.wants,
      pods: facts.pods,
      source: facts.source,
      secret: facts.secret,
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
      canHold: situation.canHold,
      drivers,
      provider,
      state,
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
      contenders: NO_CONTENDERS,
      aliases: [],
    };
  });
  if (placements.length > 1) link(placements);
  return placements;
}

function link(placements: readonly Linking[]): void {
  const byNode = new MultiMap<Placement>();
  for (const placement of placements) byNode.add(placement.nodeName, placement);
  const pools = new Map<string, ContenderPool>();
  for (const placement of placements) {
    const { volume, nodeName } = placement;
    const isSameDisk = (other: Placement): boolean => mayBeSameDisk(volume, other.volume);
    placement.aliases = byNode.get(nodeName).filter((other) => other !== placement && isSameDisk(other));
    const kind = kindOf(placement);
    const pool =
      pools.get(kind) ??
      new ContenderPool(
        placements.filter((other) => isSameDisk(other) && (excludes(placement, other) || excludes(other, placement))),
      );
    pools.set(kind, pool);
    placement.contenders = new ContenderView(
      pool,
      (other) => other.nodeName !== nodeName && !isListingOf(other, placement),
    );
  }
}

/** All that `mayBeSameDisk` and `excludes` look at, so placements of one kind compete with the same others. */
function kindOf(placement: Placement): string {
  return `${placement.singleNode} ${placement.access} ${wasOffered(placement)} ${placement.volume.uniqueName}`;
}

/** A mount that may be writable keeps new nodes out, but not those that have the volume already. */
function excludes(placement: Placement, other: Placement): boolean {
  return placement.singleNode || (placement.access === "unknown" && !wasOffered(other));
}

/** An attacher sees no Nodes, so it knows a listed machine by its ID alone. */
function isListingOf({ state: { orphan } }: Placement, placement: Placement): boolean {
  return orphan !== undefined && isSameNodeId(orphan.nodeId, placement.attachment?.nodeId ?? currentNodeId(placement));
}

function isHandsOff({ nodeView: { node }, attachment, heldThrough }: PlacementFacts): boolean {
  if (attachment?.ignored || node?.ignored) return true;
  // A kubelet that attaches for itself ignores `volumesAttached`. We only see to what we attached there earlier.
  return node !== undefined && !node.managed && !attachment?.record.machine && !heldThrough;
}
