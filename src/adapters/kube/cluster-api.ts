import {
  type AttachmentStatus,
  type ClusterPort,
  DONE,
  type HoldProbe,
  type MetadataChanges,
  type NewAttachment,
  type Outcome,
  type Refusal,
} from "../../controller/ports/cluster.ts";
import type { EntryMark } from "../../core/attachment/steps.ts";
import type { Cluster } from "../../core/facts/cluster.ts";
import { fenceAnnotations, fenceLeaseName } from "../../core/facts/fence-record.ts";
import { type Fields, fields, items, text, textMap } from "../../core/facts/fields.ts";
import { HOLD_LABEL, type HoldLabels, holdLabelChanges } from "../../core/facts/hold.ts";
import { kubeletMarkChanges } from "../../core/facts/kubelet-run.ts";
import type {
  AttachmentFacts,
  FenceRecord,
  LeaseFacts,
  NodeFacts,
  ObjectFacts,
  PodFacts,
  PowerOffRecord,
  PvFacts,
} from "../../core/facts/objects.ts";
import { powerOffChanges } from "../../core/facts/power-off-record.ts";
import { ANNOTATION, type AnnotationChanges } from "../../core/facts/records.ts";
import type { Notice } from "../../core/findings/notices.ts";
import type { Renewals } from "../../core/power-off/silence.ts";
import type { StringMap } from "../../core/volumes/driver.ts";
import type { Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { watchForFreeze } from "../../util/timers.ts";
import { attachmentBody, liftPatch, statusPatch, taintPatch } from "./bodies.ts";
import type { ApiClient, Call } from "./client.ts";
import { EventPoster } from "./events.ts";
import { isRefusedByHold, probeCall } from "./hold-probe.ts";
import type { Priority } from "./limiter.ts";
import type { Mirrors } from "./mirrors.ts";
import { type Entries, NodeEntries } from "./node-entries.ts";
import { identify, parseLease } from "./parse.ts";
import { isAbsent, isOk, isTransient } from "./responses.ts";
import { type ApiResponse, NODE_LEASE_NAMESPACE, RESOURCES } from "./transport.ts";
import { droppedParts } from "./write-check.ts";

type Written = "nodes" | "leases" | "csinodes" | "persistentvolumes" | "volumeattachments";
type ObjectCall = Call & { readonly resource: Written };

const DELETE_OPTIONS = { apiVersion: "v1", kind: "DeleteOptions" };

interface ClusterApiParts {
  readonly client: ApiClient;
  readonly cluster: Cluster;
  readonly mirrors: Mirrors;
  readonly clock: Clock;
  readonly log: Log;
}

/** The controller's `ClusterPort`, on the Kubernetes API. Every reply is fed to the mirrors. */
export class ClusterApi implements ClusterPort {
  readonly entries: NodeEntries;
  readonly #parts: ClusterApiParts;
  readonly #events: EventPoster;
  readonly #shared = new Map<string, Promise<Outcome>>();

  constructor(parts: ClusterApiParts) {
    this.#parts = parts;
    this.#events = new EventPoster(parts.client, parts.clock, parts.log);
    this.entries = new NodeEntries({
      clock: parts.clock,
      node: (name) => parts.mirrors.nodes.get(name),
      write: (...change) => this.#writeEntries(...change),
    });
  }

  readNode(name: string): Promise<Outcome> {
    return this.#share(`nodes/${name}`, () => this.#refresh("nodes", name));
  }

  readCsiNode(name: string): Promise<Outcome> {
    return this.#share(`csinodes/${name}`, async () => {
      const { cluster, mirrors } = this.#parts;
      const [node, csiNode] = [mirrors.nodes.get(name), mirrors.csinodes.get(name)];
      const outcomes = await Promise.all([this.#refresh("csinodes", name), node ? this.#refresh("nodes", name) : DONE]);
      const refusal = outcomes.find(({ ok }) => !ok);
      // If neither changed during the reads, the CSINode is known to belong with this Node. Otherwise the next
      // decision reads again.
      if (!refusal && node && mirrors.csinodes.get(name) === csiNode) cluster.noteCsiNodeRead(node);
      return refusal ?? DONE;
    });
  }

  async readAttachments(names: readonly string[]): Promise<Outcome> {
    const outcomes = await Promise.all(names.map((name) => this.#refresh("volumeattachments", name)));
    return outcomes.find(({ ok }) => !ok) ?? DONE;
  }

  readLease(name: string): Promise<Outcome> {
    const { client, cluster, mirrors } = this.#parts;
    const askedMs = client.time.nowMs();
    // An earlier request would show less of a silence than this caller counts on.
    return this.#share(`leases/${name} ${Math.floor(askedMs)}`, async () => {
      const answeredAt = this.#timeAnswer();
      const outcome = await (mirrors.leases.isFollowed
        ? this.#refresh("leases", name, NODE_LEASE_NAMESPACE)
        : this.#readUnwatchedLease(name));
      const read = { askedMs, answeredMs: answeredAt(), isDenied: !outcome.ok };
      cluster.noteLeaseRead(name, outcome.ok || outcome.denied ? read : undefined);
      return outcome;
    });
  }

  /** It bypasses the mirror: without a watch, nothing would ever remove the Lease from there. */
  async #readUnwatchedLease(name: string): Promise<Outcome> {
    const { client, cluster, log } = this.#parts;
    const call: Call = { verb: "get", resource: "leases", namespace: NODE_LEASE_NAMESPACE, name };
    const response = await client.send(call, "urgent");
    if (isOk(response) || isAbsent(response)) {
      cluster.setLease(name, isOk(response) ? parseLease(fields(response.body)) : undefined, client.time.nowMs());
      return DONE;
    }
    const refusal = this.#refusal(call, response);
    if (refusal.denied && !cluster.nodeView(name).leaseRead)
      log.warn({ node: name }, `${refusal.message}. Until then only its Ready condition shows that a node is alive`);
    return refusal;
  }

  /** Unpaged, so that all Leases are of one moment. A reply that is no list reads as every kubelet being silent. */
  async listRenewals(): Promise<Outcome<Renewals>> {
    const call: Call = { verb: "list", resource: "leases", namespace: NODE_LEASE_NAMESPACE };
    const response = await this.#parts.client.send(call, "urgent");
    if (!isOk(response)) return this.#refusal(call, response);
    const leases = items(fields(response.body).items).map(fields);
    return {
      ok: true,
      value: new Map(leases.map(({ metadata, spec }) => [text(fields(metadata).name), text(fields(spec).renewTime)])),
    };
  }

  /** Lists the one pod, because our roles have no `get` on pods. */
  async readPod(pod: PodFacts): Promise<Outcome> {
    const { client, mirrors } = this.#parts;
    const [namespace, name] = pod.key.split("/");
    const call: Call = { verb: "list", resource: "pods", namespace, query: { fieldSelector: `metadata.name=${name}` } };
    const response = await client.send(call, "normal");
    if (!isOk(response)) return this.#refusal(call, response);
    const found = items(fields(response.body).items).find((item) => identify(fields(item)).uid === pod.uid);
    if (found) mirrors.pods.learn(found);
    else mirrors.pods.learnGone(pod);
    return DONE;
  }

  readPodsOn(nodeName: string): Promise<Outcome> {
    return this.#share(`pods/${nodeName}`, async () => {
      const { client, mirrors } = this.#parts;
      const call: Call = { verb: "list", resource: "pods", query: { fieldSelector: `spec.nodeName=${nodeName}` } };
      const response = await client.send(call, "normal");
      if (!isOk(response)) return this.#refusal(call, response);
      for (const pod of items(fields(response.body).items)) mirrors.pods.learn(pod);
      return DONE;
    });
  }

  async readSecret(key: string): Promise<Outcome<StringMap>> {
    const [namespace = "", name = ""] = key.split("/");
    const call: Call = { verb: "get", resource: "secrets", namespace, name };
    const response = namespace && name ? await this.#parts.client.send(call, "urgent") : { status: 404, body: {} };
    if (!isOk(response)) {
      const refusal = this.#refusal(call, response);
      const cause = response.status === 404 ? "not found" : `cannot be read: ${refusal.message}`;
      return { ...refusal, message: `secret "${key}" ${cause}` };
    }
    const data = Object.entries(textMap(fields(response.body).data));
    return {
      ok: true,
      value: Object.fromEntries(data.map(([field, value]) => [field, Buffer.from(value, "base64").toString()])),
    };
  }

  async createAttachment(attachment: NewAttachment): Promise<Outcome<string>> {
    const call = { verb: "create", resource: "volumeattachments", body: attachmentBody(attachment) } as const;
    const response = await this.#sendUntilAnswered(call, "urgent");
    if (!isOk(response)) return this.#afterRefusal(call, attachment.name, response);
    this.#parts.mirrors.volumeattachments.learn(response.body);
    return { ok: true, value: identify(fields(response.body)).uid };
  }

  changeAttachment(attachment: AttachmentFacts, changes: MetadataChanges): Promise<Outcome> {
    const addsFinalizer = changes.finalizers !== undefined && attachment.deletedMs === undefined;
    return this.#patch("volumeattachments", attachment, changes, undefined, addsFinalizer ? "urgent" : "normal");
  }

  setAttachmentStatus(attachment: AttachmentFacts, status: AttachmentStatus): Promise<Outcome> {
    const patch = statusPatch(status, attachment.contextKeys, this.#parts.client.time.nowMs());
    return this.#patch("volumeattachments", attachment, {}, patch, "attached" in status ? "urgent" : "normal");
  }

  async deleteAttachment(attachment: AttachmentFacts, reasonLasts: boolean): Promise<Outcome> {
    const { key: name, uid, version: resourceVersion } = attachment;
    const body = { ...DELETE_OPTIONS, preconditions: { uid, resourceVersion } };
    const call = { verb: "delete", resource: "volumeattachments", name, body } as const;
    const response = await (reasonLasts
      ? this.#sendUntilAnswered(call, "normal")
      : this.#parts.client.sendPromptly(call));
    if (!isOk(response)) return this.#afterRefusal(call, name, response);
    const mirror = this.#parts.mirrors.volumeattachments;
    if (attachment.finalizers.length === 0) mirror.learnGone(attachment);
    else mirror.learn(response.body);
    return DONE;
  }

  changePv(pv: PvFacts, changes: MetadataChanges): Promise<Outcome> {
    return this.#patch("persistentvolumes", pv, changes, undefined, pv.deleting ? "normal" : "urgent");
  }

  setEntry(node: NodeFacts, uniqueName: string, present: boolean, mark?: EntryMark): Promise<Outcome> {
    return this.entries.set(node, uniqueName, present, mark);
  }

  markKubelet(node: NodeFacts): Promise<Outcome> {
    const annotations = kubeletMarkChanges(node.kubelet, []);
    return this.#share(`mark/${node.key}`, () => this.#patch("nodes", node, { annotations }, {}, "normal"));
  }

  /** Through `status`, which takes annotations too and is the one part of a Node that we may always write. */
  async nodeWriteBarrier(node: NodeFacts): Promise<Outcome> {
    const mark = (facts: NodeFacts, value: string | null): Promise<Outcome> =>
      this.#patch("nodes", facts, { annotations: { [ANNOTATION.writeBarrier]: value } }, {}, "normal");
    const outcome = await mark(node, node.version);
    const marked = this.#parts.mirrors.nodes.get(node.key);
    if (outcome.ok && marked) await mark(marked, null);
    return outcome;
  }

  async setOwnTaint(node: NodeFacts, present: boolean): Promise<Outcome> {
    const { client, mirrors } = this.#parts;
    const body = (present ? taintPatch : liftPatch)(node, client.time.nowMs());
    const call = { verb: "patch", resource: "nodes", name: node.key, body } as const;
    const response = await client.sendPromptly(call);
    if (!isOk(response)) return this.#afterRefusal(call, node.key, response);
    mirrors.nodes.learn(response.body);
    return checked(call, node.key, body, response);
  }

  setPowerOffRecord(node: NodeFacts, record: PowerOffRecord | undefined): Promise<Outcome> {
    return this.#patchPromptly("nodes", node, { annotations: powerOffChanges(record) });
  }

  setHold(attachment: AttachmentFacts, labels: HoldLabels, annotations: AnnotationChanges): Promise<Outcome> {
    return this.#patchPromptly("volumeattachments", attachment, { labels: holdLabelChanges(labels), annotations });
  }

  setHoldSlot(node: NodeFacts, slot: string | undefined): Promise<Outcome> {
    return this.#patchPromptly("nodes", node, { labels: { [HOLD_LABEL.slot]: slot ?? null } });
  }

  async probeHold(probe: HoldProbe): Promise<Outcome<boolean>> {
    const call = probeCall(probe);
    const response = await this.#parts.client.send(call, "normal");
    return isOk(response) || isRefusedByHold(response)
      ? { ok: true, value: !isOk(response) }
      : this.#refusal(call, response);
  }

  async forceDeletePod(pod: PodFacts): Promise<Outcome> {
    const { client, mirrors } = this.#parts;
    const [namespace, name] = pod.key.split("/");
    const body = { ...DELETE_OPTIONS, gracePeriodSeconds: 0, preconditions: { uid: pod.uid } };
    const call: Call = { verb: "delete", resource: "pods", namespace, name, body };
    const response = await client.sendPromptly(call);
    // A conflict means that the name is another pod's by now.
    const wasGone = response.status === 409 || isAbsent(response);
    if (!isOk(response) && !wasGone) return this.#refusal(call, response);
    mirrors.pods.learnDeletion(pod, response.body);
    return wasGone ? { ...this.#refusal(call, response), stale: true } : DONE;
  }

  async storeFenceRecord(nodeName: string, lease: LeaseFacts | undefined, record?: FenceRecord): Promise<Outcome> {
    const { client, mirrors } = this.#parts;
    const name = fenceLeaseName(nodeName);
    const target = { resource: "leases", namespace: NODE_LEASE_NAMESPACE, name } as const;
    const metadata = { name, resourceVersion: lease?.version, annotations: record && fenceAnnotations(record) };
    const preconditions = { uid: lease?.uid, resourceVersion: lease?.version };
    const call: ObjectCall = !record
      ? { ...target, verb: "delete", body: { ...DELETE_OPTIONS, preconditions } }
      : lease
        ? { ...target, verb: "patch", body: { metadata } }
        : { ...target, verb: "create", name: undefined, body: { ...RESOURCES.leases, metadata, spec: {} } };
    const response = await client.sendPromptly(call);
    if (!isOk(response)) return this.#afterRefusal(call, name, response);
    if (record) mirrors.leases.learn(response.body);
    else if (lease) mirrors.leases.learnGone(lease);
    return record ? checked(call, name, { metadata }, response) : DONE;
  }

  tell(notice: Notice): void {
    this.#events.post(notice);
  }

  told(): Promise<void> {
    return this.#events.posted();
  }

  async #writeEntries(
    node: NodeFacts,
    entries: Entries,
    adds: boolean,
    annotations?: AnnotationChanges,
  ): Promise<Outcome> {
    const list = [...entries].map(([name, devicePath]) => ({ name, devicePath }));
    const answeredAt = this.#timeAnswer();
    const outcome = await this.#patch(
      "nodes",
      node,
      annotations ? { annotations } : {},
      { volumesAttached: list.length > 0 ? list : null },
      adds ? "urgent" : "normal",
    );
    const atMs = answeredAt();
    if (outcome.ok) this.#parts.cluster.noteNodeRead(node.key, atMs);
    return outcome;
  }

  async #patch(
    resource: Written,
    object: ObjectFacts,
    changes: MetadataChanges,
    status: Fields | undefined,
    priority: Priority,
  ): Promise<Outcome> {
    const body = { metadata: { resourceVersion: object.version, ...changes }, ...(status && { status }) };
    const call: ObjectCall = { verb: "patch", resource, name: object.key, subresource: status && "status", body };
    const response = await this.#sendUntilAnswered(call, priority);
    if (!isOk(response)) return this.#afterRefusal(call, object.key, response);
    this.#parts.mirrors[resource].learn(response.body);
    // A `volumesAttached` write counts even if the annotation sent with it was dropped, which is then written apart.
    return checked(call, object.key, status && "volumesAttached" in status ? { status } : body, response);
  }

  /** For a change whose reason can lapse, which is decided again and not repeated. */
  async #patchPromptly(resource: Written, object: ObjectFacts, metadata: Fields): Promise<Outcome> {
    const body = { metadata: { resourceVersion: object.version, ...metadata } };
    const call: ObjectCall = { verb: "patch", resource, name: object.key, body };
    const response = await this.#parts.client.sendPromptly(call);
    if (!isOk(response)) return this.#afterRefusal(call, object.key, response);
    this.#parts.mirrors[resource].learn(response.body);
    return DONE;
  }

  #sendUntilAnswered(call: Call, priority: Priority): Promise<ApiResponse> {
    const { client, log } = this.#parts;
    return client.sendUntilAnswered(call, priority, (problem) =>
      log.warn({ name: call.name }, `${problem}; trying again`),
    );
  }

  async #afterRefusal(call: ObjectCall, name: string, response: ApiResponse): Promise<Refusal> {
    const refusal = this.#refusal(call, response);
    if (response.status !== 404 && response.status !== 409) return refusal;
    if (call.resource === "nodes") this.#parts.cluster.noteNodeRead(name, undefined);
    // The refused write may be a repeat of one that was applied, so the object is read again before anything more is
    // decided.
    for (let failures = 1; ; failures += 1) {
      const refreshed = await this.#refresh(call.resource, name, call.namespace);
      if (refreshed.ok) return { ...refusal, stale: true };
      if (!refreshed.passing) return refreshed;
      await this.#parts.client.rest(failures, refreshed);
    }
  }

  async #refresh(resource: Written, name: string, namespace?: string): Promise<Outcome> {
    const { client, cluster, mirrors } = this.#parts;
    const answeredAt = this.#timeAnswer();
    const failure = await mirrors[resource].refresh(client, { resource, namespace, name });
    const atMs = answeredAt();
    if (failure) return this.#refusal({ verb: "get", resource }, failure);
    if (resource === "nodes") cluster.noteNodeRead(name, atMs);
    return DONE;
  }

  /** Call it before a request, and its result after. An answer that waited out a freeze is as old as its request. */
  #timeAnswer(): () => number {
    const { client, clock } = this.#parts;
    const askedMs = client.time.nowMs();
    const wasAwake = watchForFreeze(clock);
    return () => (wasAwake() ? client.time.nowMs() : askedMs);
  }

  /** Callers that ask for the same thing at once, as all the volumes of a node do, share one request. */
  #share(key: string, send: () => Promise<Outcome>): Promise<Outcome> {
    const outcome = this.#shared.get(key) ?? send().finally(() => this.#shared.delete(key));
    this.#shared.set(key, outcome);
    return outcome;
  }

  #refusal(call: Call, response: ApiResponse): Refusal {
    const message = this.#parts.client.describe(call.verb, call, response);
    const { status, retryAfterMs } = response;
    return { ok: false, stale: false, passing: isTransient(response), denied: status === 403, message, retryAfterMs };
  }
}

/** Turns an OK into a refusal if the reply shows that part of the patch was not stored. */
function checked({ resource }: ObjectCall, name: string, patch: Fields, response: ApiResponse): Outcome {
  const dropped = droppedParts(patch, fields(response.body));
  if (dropped.length === 0) return DONE;
  const message =
    `the API server accepted a write to ${resource} ${name}, but did not store ${dropped.join(", ")}; ` +
    "exempt mooring from the mutating webhook or policy that drops it";
  return { ok: false, stale: false, dropped: true, message };
}
