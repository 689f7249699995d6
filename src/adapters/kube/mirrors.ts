import type { Policy } from "../../core/attachment/placement.ts";
import type { Cluster } from "../../core/facts/cluster.ts";
import { type Fields, fields, textMap } from "../../core/facts/fields.ts";
import type {
  AttachmentFacts,
  CsiDriverFacts,
  CsiNodeFacts,
  LeaseFacts,
  NodeFacts,
  ObjectFacts,
} from "../../core/facts/objects.ts";
import { affinityOf, csiNodeTopology, isHostPath, nodeTopology, type PvTopology } from "../../core/facts/topology.ts";
import type { Claim, Pv } from "../../core/findings/lifecycle/view.ts";
import { Mirror } from "./mirror.ts";
import {
  type Parser,
  parseAttachment,
  parseClaim,
  parseCsiDriver,
  parseCsiNode,
  parseLease,
  parseNode,
  parsePod,
  parsePv,
} from "./parse.ts";
import { parseLifecycleClaim, parseLifecyclePod, parseLifecyclePv, type WatchedPod } from "./parse-lifecycle.ts";
import { sharedText } from "./shared-values.ts";

export interface Mirrors {
  readonly leases: Mirror<LeaseFacts>;
  readonly persistentvolumes: Mirror<Pv>;
  readonly volumeattachments: Mirror<AttachmentFacts>;
  readonly csinodes: Mirror<CsiNodeFacts>;
  readonly nodes: Mirror<NodeFacts>;
  readonly pods: Mirror<WatchedPod>;
  readonly persistentvolumeclaims: Mirror<Claim>;
  readonly csidrivers: Mirror<CsiDriverFacts>;
}

interface MirrorHooks {
  readonly selectsNode: Policy["selectsNode"];
  /** Where volumes may go is kept too. */
  readonly keepsTopology?: boolean | undefined;
  /** So are the details of unsettled pods, claims and PVs. It needs `keepsTopology`. */
  readonly keepsLifecycle?: boolean | undefined;
  nowMs(): number;
  changed(): void;
  heard(nodeName: string): void;
  nodeChanged(before: NodeFacts, after: NodeFacts): void;
}

/** Mirrors that feed the cluster's facts. */
export function mirrorInto(cluster: Cluster, hooks: MirrorHooks): Mirrors {
  function mirror<Facts extends ObjectFacts>(
    parse: Parser<Facts>,
    set: (key: string, facts: Facts | undefined) => void,
  ): Mirror<Facts> {
    const changed = (key: string, facts: Facts | undefined): void => {
      set(key, facts);
      hooks.changed();
    };
    return new Mirror(parse, { changed });
  }
  function withTopology<Facts extends object>(
    parse: Parser<Facts>,
    read: (object: Fields) => Partial<Facts>,
  ): Parser<Facts> {
    if (!hooks.keepsTopology) return parse;
    return (object, id) => {
      const facts = parse(object, id);
      // V8 gives each spread copy that gains a field a layout of its own, which is larger than the object.
      return facts && Object.assign(facts, read(object));
    };
  }
  const pvTopology = (pv: Fields): PvTopology => ({ affinity: sharedText(affinityOf(pv)), isHostPath: isHostPath(pv) });
  const parseAndSelectNode: Parser<NodeFacts> = (object, id) => {
    const node = parseNode(object, id);
    const selected = hooks.selectsNode?.(textMap(fields(object.metadata).labels));
    return selected === false ? { ...node, selected } : node;
  };
  return {
    persistentvolumes: mirror(
      withTopology<Pv>(hooks.keepsLifecycle ? parseLifecyclePv : parsePv, pvTopology),
      (key, pv) => cluster.setPv(key, pv),
    ),
    volumeattachments: mirror(parseAttachment, (key, attachment) => cluster.setAttachment(key, attachment)),
    csinodes: mirror(withTopology(parseCsiNode, csiNodeTopology), (key, csiNode) =>
      cluster.setCsiNode(key, csiNode, hooks.nowMs()),
    ),
    pods: mirror<WatchedPod>(hooks.keepsLifecycle ? parseLifecyclePod : parsePod, (key, pod) =>
      cluster.setPod(key, pod && pod.claims.length + pod.inline.length > 0 ? pod : undefined, hooks.nowMs()),
    ),
    persistentvolumeclaims: mirror<Claim>(hooks.keepsLifecycle ? parseLifecycleClaim : parseClaim, (key, claim) =>
      cluster.setClaim(key, claim),
    ),
    csidrivers: mirror(parseCsiDriver, (key, driver) => cluster.setCsiDriver(key, driver)),
    leases: new Mirror(parseLease, {
      changed(key, lease): void {
        const nodeName = key.slice(key.indexOf("/") + 1);
        cluster.setLease(nodeName, lease, hooks.nowMs());
        hooks.heard(nodeName);
      },
    }),
    nodes: new Mirror(withTopology(parseAndSelectNode, nodeTopology), {
      changed(key, node, before): void {
        cluster.setNode(key, node, hooks.nowMs());
        hooks.heard(key);
        if (before && node && before.uid === node.uid) hooks.nodeChanged(before, node);
        hooks.changed();
      },
      ended(finalState): void {
        cluster.setFinalState(finalState);
        hooks.changed();
      },
    }),
  };
}
