import type { ApiClient } from "../../adapters/kube/client.ts";
import { EventPoster } from "../../adapters/kube/events.ts";
import { identify, parseNode } from "../../adapters/kube/parse.ts";
import { isAbsent, isDenied, isOk } from "../../adapters/kube/responses.ts";
import type { ApiResponse, ApiTarget, ObjectName } from "../../adapters/kube/transport.ts";
import { type Fields, fields, items, text } from "../../core/facts/fields.ts";
import { someOf, spanOf } from "../../core/findings/text.ts";
import type { Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { sleep } from "../../util/timers.ts";

const POLL_MS = 1_000;
const EVENT_MS = 2_000;
/** An API server that has just started denies everyone until it has read its roles. */
const DENIALS_TO_BELIEVE = 5;

interface Parts {
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly log: Log;
}

/** What runs inside a hold pod. Its grace period is very long, so it must end by itself if mooring goes silent. */
export class OwnPod {
  readonly #name: ObjectName;
  readonly #limitMs: number;
  readonly #parts: Parts;
  #pod: Fields = {};

  constructor({ pod, limitMs }: { readonly pod: ObjectName; readonly limitMs: number }, parts: Parts) {
    this.#name = pod;
    this.#limitMs = limitMs;
    this.#parts = parts;
  }

  async isEvicted(): Promise<boolean> {
    return isAbsent(await this.#readPod()) || Boolean(fields(this.#pod.metadata).deletionTimestamp);
  }

  /** Stays while mooring keeps renewing the pod's template. Gives the reason for leaving. */
  async stay(): Promise<string> {
    const { clock, client } = this.#parts;
    let renewal = { version: "", atMs: clock.monotonicMs() };
    for (let denials = 0; clock.monotonicMs() - renewal.atMs < this.#limitMs; await sleep(clock, POLL_MS)) {
      const pod = await this.#readPod();
      const { deletionTimestamp, ownerReferences } = fields(this.#pod.metadata);
      if (isAbsent(pod)) return "released";
      if (isOk(pod) && !deletionTimestamp) return "stopped by the kubelet, and not by a drain";
      denials = isDenied(pod) ? denials + 1 : 0;
      if (denials >= DENIALS_TO_BELIEVE) return client.describe("get", { resource: "pods" }, pod);
      if (!isOk(pod)) continue;

      const name = text(fields(items(ownerReferences)[0]).name);
      const template = await this.#get({ resource: "podtemplates", namespace: this.#name.namespace, name });
      if (isAbsent(template)) return "drains are no longer held";
      const { version } = identify(fields(template.body));
      if (isOk(template) && version !== renewal.version) renewal = { version, atMs: clock.monotonicMs() };
    }
    return this.#giveUp();
  }

  async #giveUp(): Promise<string> {
    const { client, clock, log } = this.#parts;
    const nodeName = text(fields(this.#pod.spec).nodeName);
    const response = await this.#get({ resource: "nodes", name: nodeName });
    const node = isOk(response) ? parseNode(fields(response.body)) : undefined;
    const listed = node && [...new Set([...node.attached.keys(), ...node.inUse])];
    const left = listed
      ? `${nodeName} still lists ${someOf(listed, 10) || "no volume, though a detach may be under way"}`
      : "The Node could not be read";
    const message = `The drain goes on after ${spanOf(this.#limitMs)} with no word from mooring; see that it runs and is not paused. ${left}.`;
    const events = new EventPoster(client, clock, log);
    const { key, uid } = identify(this.#pod);
    if (uid)
      events.post({ about: { kind: "Pod", key, uid }, type: "Warning", reason: "DrainNotHeld", message, topic: "" });
    await Promise.race([events.posted(), sleep(clock, EVENT_MS)]);
    return message;
  }

  async #readPod(): Promise<ApiResponse> {
    const response = await this.#get({ resource: "pods", ...this.#name });
    if (isOk(response)) this.#pod = fields(response.body);
    return response;
  }

  #get(target: ApiTarget): Promise<ApiResponse> {
    return this.#parts.client.sendAtOnce({ ...target, verb: "get" });
  }
}
