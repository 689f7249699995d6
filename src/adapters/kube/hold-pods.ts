// The pods that hold drains, and the PodTemplate that they are made from. It owns them, so they go when it does.

import { DRAIN_HOLD, type HoldPod } from "../../core/drains/hold.ts";
import { type Fields, fields, text, textMap } from "../../core/facts/fields.ts";
import { type Labels, readSelector } from "../../core/facts/labels.ts";
import { MultiMap } from "../../core/facts/multimap.ts";
import type { ObjectFacts } from "../../core/facts/objects.ts";

import { nameOf } from "../../core/findings/text.ts";
import { sha256 } from "../../util/sha256.ts";
import type { ApiClient, Call } from "./client.ts";
import { type FollowParts, ListWatch } from "./list-watch.ts";
import { Mirror } from "./mirror.ts";
import { identify, type Parser } from "./parse.ts";
import { isAbsent, isOk } from "./responses.ts";
import type { ApiResponse, ObjectName } from "./transport.ts";

interface HoldPodFacts extends ObjectFacts, Pick<HoldPod, "state"> {
  readonly nodeName: string;
}

export type NamedHoldPod = HoldPodFacts & HoldPod;

interface Template {
  readonly uid: string;
  readonly metadata: Fields;
  readonly spec: Fields;
  /** It has a digest of the template, so a pod's name shows whether it is out of date. */
  readonly namePrefix: string;
}

const STATES: Readonly<Record<string, HoldPod["state"]>> = { Running: "running", Succeeded: "ended", Failed: "ended" };

const parseHoldPod: Parser<HoldPodFacts> = (object, id) => {
  const { deletionTimestamp, deletionGracePeriodSeconds } = fields(object.metadata);
  // Only someone else's finalizer keeps it, and removing it again would change nothing.
  if (deletionTimestamp && deletionGracePeriodSeconds === 0) return undefined;
  const state = STATES[text(fields(object.status).phase)] ?? "starting";
  const isEvicted = state !== "ended" && Boolean(deletionTimestamp);
  return { ...id, nodeName: text(fields(object.spec).nodeName), state: isEvicted ? "evicted" : state };
};

/** Each write gives the reason if it fails. */
export class HoldPods {
  readonly watch: ListWatch;
  readonly #client: ApiClient;
  readonly #name: ObjectName;
  /** A template's name can be too long for a label. */
  readonly #labelValue: string;
  readonly #mirror: Mirror<HoldPodFacts>;
  readonly #byNode = new MultiMap<HoldPodFacts>();
  #template: Template | undefined;

  constructor(parts: FollowParts, template: ObjectName, changedOn: (nodeName: string) => void) {
    this.#client = parts.client;
    this.#name = template;
    this.#labelValue = sha256(template.name).slice(0, 10);
    this.#mirror = new Mirror(parseHoldPod, {
      changed: (_key, pod, before): void => {
        if (before) this.#byNode.set(before.nodeName, before, false);
        if (pod) this.#byNode.add(pod.nodeName, pod);
        changedOn((pod ?? before)?.nodeName ?? "");
      },
    });
    const query = { labelSelector: `${DRAIN_HOLD.label}=${this.#labelValue}` };
    this.watch = new ListWatch(parts, { resource: "pods", namespace: template.namespace, query }, this.#mirror);
  }

  nodeNames(): readonly string[] {
    return [...this.#byNode.keys()];
  }

  on(nodeName: string): readonly NamedHoldPod[] {
    const prefix = this.#template?.namePrefix ?? "";
    return this.#byNode.get(nodeName).map((pod) => ({ ...pod, isCurrent: nameOf(pod.key).startsWith(prefix) }));
  }

  /** The pods bypass the scheduler, and a kubelet fails one whose selector its node does not match. */
  canRunOn(labels: Labels): boolean {
    return this.#template !== undefined && readSelector({ matchLabels: this.#template.spec.nodeSelector })(labels);
  }

  async readTemplate(): Promise<string | undefined> {
    const call: Call = { verb: "get", resource: "podtemplates", ...this.#name };
    const response = await this.#client.send(call, "background");
    if (isAbsent(response)) {
      this.#template = undefined;
      return `there is no PodTemplate ${this.#name.namespace}/${this.#name.name}; the chart's holdDrains value makes one`;
    }
    if (!isOk(response)) return this.#failure(call, response);
    const { uid } = identify(fields(response.body));
    const template = fields(fields(response.body).template);
    const namePrefix = `drain-hold-${sha256(uid + JSON.stringify(template)).slice(0, 8)}-`;
    this.#template = { uid, metadata: fields(template.metadata), spec: fields(template.spec), namePrefix };
    return undefined;
  }

  /** Tells the evicted pods that someone will remove them, so that they do not give up. */
  async renew(): Promise<string | undefined> {
    const annotations = { [DRAIN_HOLD.renewed]: new Date(this.#client.time.nowMs()).toISOString() };
    const call: Call = { verb: "patch", resource: "podtemplates", ...this.#name, body: { metadata: { annotations } } };
    return this.#failure(call, await this.#client.send(call, "urgent"));
  }

  async create(nodeName: string): Promise<string | undefined> {
    if (!this.#template) return undefined;
    const { uid, metadata, spec, namePrefix } = this.#template;
    const body = {
      metadata: {
        // The cluster autoscaler waits for a name to go, so no name is used twice.
        generateName: namePrefix,
        labels: { ...textMap(metadata.labels), [DRAIN_HOLD.label]: this.#labelValue },
        annotations: metadata.annotations,
        // With a controller, the pod needs no --force.
        ownerReferences: [{ apiVersion: "v1", kind: "PodTemplate", name: this.#name.name, uid, controller: true }],
      },
      spec: { ...spec, nodeName },
    };
    const call: Call = { verb: "create", resource: "pods", namespace: this.#name.namespace, body };
    const response = await this.#client.send(call, "background");
    if (isOk(response)) this.#mirror.learn(response.body);
    return this.#failure(call, response);
  }

  async remove(pod: NamedHoldPod): Promise<string | undefined> {
    const body = { gracePeriodSeconds: 0, preconditions: { uid: pod.uid } };
    const call: Call = {
      verb: "delete",
      resource: "pods",
      namespace: this.#name.namespace,
      name: nameOf(pod.key),
      body,
    };
    const response = await this.#client.send(call, "urgent");
    if (!isOk(response) && !isAbsent(response)) return this.#failure(call, response);
    this.#mirror.learnDeletion(pod, response.body);
    return undefined;
  }

  #failure(call: Call, response: ApiResponse): string | undefined {
    return isOk(response) ? undefined : this.#client.describe(call.verb, call, response);
  }
}
