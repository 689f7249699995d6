import type { Call } from "../../../adapters/kube/client.ts";
import { isAbsent, isDenied, isOk } from "../../../adapters/kube/responses.ts";
import type { Resource } from "../../../adapters/kube/transport.ts";
import { fields, integer } from "../../../core/facts/fields.ts";
import { hasFinished } from "../../../core/facts/wants.ts";
import { nameOf, namespaceOf } from "../../../core/findings/text.ts";
import type { DrainContext } from "../context.ts";
import type { Pod } from "./objects.ts";

export type OwnerState =
  | { readonly is: "present"; readonly deleting: boolean; readonly replicas: number; readonly firstOrdinal: number }
  | { readonly is: "gone" }
  | { readonly is: "unreadable"; readonly why: string }
  /** It was not asked about. */
  | { readonly is: "unknown" };

const KINDS: ReadonlyMap<string, Resource> = new Map([
  ["DaemonSet", "daemonsets"],
  ["StatefulSet", "statefulsets"],
  ["ReplicaSet", "replicasets"],
]);
const TRIES = 5;

/** Reads each pod's controller once, where it bears on whether the pod goes or comes back. */
export class Owners {
  readonly #context: DrainContext;
  readonly #states = new Map<string, OwnerState | undefined>();

  constructor(context: DrainContext) {
    this.#context = context;
  }

  /** Undefined until the answer comes, which wakes the drain. */
  of({ key, owner, storage }: Pod): OwnerState | undefined {
    const resource = owner?.isApp ? KINDS.get(owner.kind) : undefined;
    const matters = (resource === "daemonsets" || storage) && !this.#context.request.waitOnly;
    if (!owner || !resource || !matters) return { is: "unknown" };
    if (!this.#states.has(owner.uid)) {
      this.#states.set(owner.uid, undefined);
      void this.#read({ verb: "get", resource, namespace: namespaceOf(key), name: owner.name }).then((state) => {
        this.#states.set(owner.uid, state);
        this.#context.wakeup.wake();
      });
    }
    return this.#states.get(owner.uid);
  }

  async #read(call: Call): Promise<OwnerState> {
    const { client } = this.#context;
    const response = await client.sendWithRetries(call, "urgent", TRIES, (one) => !isAbsent(one) && !isDenied(one));
    if (isAbsent(response)) return { is: "gone" };
    if (!isOk(response)) return { is: "unreadable", why: client.describe("get", call, response) };
    const { deletionTimestamp } = fields(fields(response.body).metadata);
    const { replicas, ordinals } = fields(fields(response.body).spec);
    const size = { replicas: integer(replicas) ?? 1, firstOrdinal: integer(fields(ordinals).start) ?? 0 };
    return { is: "present", deleting: Boolean(deletionTimestamp), ...size };
  }
}

/** Why nothing will replace the pod, if that is certain enough not to wait. */
export function whyNotReplaced(pod: Pod, state: OwnerState): string | undefined {
  const { owner } = pod;
  if (!owner) return "it has no controller";
  if (hasFinished(pod)) return "it has finished";
  const controller = `${owner.kind} ${owner.name}`;
  if (state.is === "gone" || (state.is === "present" && state.deleting)) return `${controller} is deleted`;
  if (owner.kind === "DaemonSet") return `${controller} keeps it to this node`;
  if (state.is !== "present") return undefined;
  const ordinal = owner.kind === "StatefulSet" ? Number(/\d+$/.exec(nameOf(pod.key))?.[0]) - state.firstOrdinal : 0;
  return ordinal < 0 || ordinal >= state.replicas ? `${controller} is scaled down` : undefined;
}
