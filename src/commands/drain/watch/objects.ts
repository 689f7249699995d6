// Pods and PersistentVolumes, cut down to what a drain reads.

import type { Parser } from "../../../adapters/kube/parse.ts";
import { parseLifecyclePv } from "../../../adapters/kube/parse-lifecycle.ts";
import {
  type Fields,
  fields,
  integer,
  isFields,
  items,
  text,
  textMap,
  texts,
  timeMs,
} from "../../../core/facts/fields.ts";
import type { Labels } from "../../../core/facts/labels.ts";
import type { ObjectFacts } from "../../../core/facts/objects.ts";
import { isHostPath, type PvTopology } from "../../../core/facts/topology.ts";
import { type DetailedPod, type DetailedPv, parseDetailedPod } from "../../../snapshot/details.ts";

interface Owner {
  readonly kind: string;
  /** It is in Kubernetes' `apps` group. Other projects have a DaemonSet and a StatefulSet too. */
  readonly isApp: boolean;
  readonly name: string;
  readonly uid: string;
}

/** In the order in which they leave: unmounting needs the node plugin, and detaching the driver's controller. */
export const ROLES = ["workload", "storage-controller", "node-plugin"] as const;

export interface Pod extends ObjectFacts {
  readonly nodeName: string;
  readonly labels: Labels;
  readonly owner: Owner | undefined;
  readonly role: (typeof ROLES)[number];
  readonly isMirror: boolean;
  readonly hasEmptyDir: boolean;
  readonly phase: string;
  readonly ready: boolean;
  /** Its `deletionTimestamp`. */
  readonly deletedMs: number | undefined;
  readonly priority: number;
  readonly graceMs: number;
  readonly toleratesCordon: boolean;
  /** Undefined unless it has a claim or a disk. */
  readonly storage: DetailedPod | undefined;
}

const CORDON_TAINT = "node.kubernetes.io/unschedulable";

function roleOf(spec: Fields): Pod["role"] {
  const hostPaths = items(spec.volumes).map((volume) => text(fields(fields(volume).hostPath).path));
  if (hostPaths.some((path) => /\/plugins_registry\/?$/.test(path))) return "node-plugin";
  const attaches = ({ name, image, command, args }: Fields): boolean =>
    /(csi|external)-attacher/.test(`${text(name)} ${text(image)}`) ||
    (text(image).includes("mooring") &&
      [...texts(command), ...texts(args)].some((word) => /^(controller|attacher)$/.test(word)));
  const sidecars = items(spec.initContainers).filter((container) => fields(container).restartPolicy === "Always");
  return [...items(spec.containers), ...sidecars].map(fields).some(attaches) ? "storage-controller" : "workload";
}

function toleratesCordon({ key, operator, value, effect }: Fields): boolean {
  if (effect && effect !== "NoSchedule") return false;
  return operator === "Exists" ? !key || key === CORDON_TAINT : key === CORDON_TAINT && !value;
}

export const parseWholePod: Parser<Pod> = (object, id) => {
  const metadata = fields(object.metadata);
  const spec = fields(object.spec);
  const status = fields(object.status);
  const owner = items(metadata.ownerReferences)
    .map(fields)
    .find(({ controller }) => controller === true);
  return {
    ...id,
    nodeName: text(spec.nodeName),
    labels: textMap(metadata.labels),
    owner: owner && {
      kind: text(owner.kind),
      isApp: owner.apiVersion === "apps/v1",
      name: text(owner.name),
      uid: text(owner.uid),
    },
    role: roleOf(spec),
    isMirror: "kubernetes.io/config.mirror" in fields(metadata.annotations),
    hasEmptyDir: items(spec.volumes).some((volume) => isFields(fields(volume).emptyDir)),
    phase: text(status.phase),
    ready: items(status.conditions).some((one) => fields(one).type === "Ready" && fields(one).status === "True"),
    deletedMs: timeMs(metadata.deletionTimestamp),
    priority: integer(spec.priority) ?? 0,
    graceMs: (integer(spec.terminationGracePeriodSeconds) ?? 30) * 1_000,
    toleratesCordon: items(spec.tolerations).map(fields).some(toleratesCordon),
    storage: parseDetailedPod(object, id),
  };
};

export type DrainPv = DetailedPv & PvTopology;

export const parseDrainPv: Parser<DrainPv> = (object, id) =>
  Object.assign(parseLifecyclePv(object, id), { isHostPath: isHostPath(object) });
