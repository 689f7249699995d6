import { cutToBytes } from "../../core/attachment/plans/attach-calls.ts";
import { ANNOTATION } from "../../core/facts/records.ts";
import type { Notice } from "../../core/findings/notices.ts";
import { timeOf } from "../../core/findings/text.ts";
import type { Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { sleep } from "../../util/timers.ts";
import { type ApiClient, type Call, FIELD_MANAGER } from "./client.ts";
import { isOk } from "./responses.ts";

/** Alerts and dashboards know the events by Kubernetes' name for this job. */
export const EVENT_SOURCE = "attachdetach-controller";

/** An attach's event waits this long, so that the API server first serves the kubelet, which is about to mount. */
const HOLD_BACK_MS = 50;
const MAX_WAITING = 5_000;
const MAX_TRIES = 4;
const MAX_MESSAGE_BYTES = 2_048;

/** Posts events one at a time, behind all other requests. An event that cannot be posted is dropped. */
export class EventPoster {
  readonly #client: ApiClient;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #waiting: Call[] = [];
  #posting = Promise.resolve();
  #serial = 0;
  #hasComplained = false;

  constructor(client: ApiClient, clock: Clock, log: Log) {
    this.#client = client;
    this.#clock = clock;
    this.#log = log;
  }

  post(notice: Notice): void {
    if (this.#waiting.length >= MAX_WAITING) return;
    this.#waiting.push(this.#toCall(notice));
    if (this.#waiting.length === 1) this.#posting = this.#drain(notice.reason === "SuccessfulAttachVolume");
  }

  /** Settles once every event so far has been posted or dropped. */
  posted(): Promise<void> {
    return this.#posting;
  }

  async #drain(holdsBack: boolean): Promise<void> {
    if (holdsBack) await sleep(this.#clock, HOLD_BACK_MS);
    for (let call = this.#waiting[0]; call !== undefined; call = this.#waiting[0]) {
      const response = await this.#client.sendWithRetries(call, "background", MAX_TRIES);
      if (!isOk(response) && response.status !== 409 && !this.#hasComplained) {
        this.#hasComplained = true;
        this.#log.warn({}, this.#client.describe("create", call, response));
      }
      this.#waiting.shift();
    }
  }

  #toCall({ about, type, reason, message, volumes }: Notice): Call {
    const nowMs = this.#client.time.nowMs();
    const timestamp = timeOf(nowMs);
    const { kind, key, uid } = about;
    const [name = "", namespace = "default"] = key.split("/").reverse();
    this.#serial = (this.#serial + 1) % 0x10000;
    const stem = name.slice(0, 200).replace(/[.-]+$/, "");
    const body = {
      apiVersion: "v1",
      kind: "Event",
      metadata: {
        name: `${stem}.${nowMs.toString(16)}${this.#serial.toString(16).padStart(4, "0")}`,
        namespace,
        ...(volumes && { annotations: { [ANNOTATION.volumes]: JSON.stringify(volumes) } }),
      },
      involvedObject: { apiVersion: "v1", kind, name, uid, ...(key.includes("/") && { namespace }) },
      type,
      reason,
      message: cutToBytes(message, MAX_MESSAGE_BYTES),
      source: { component: EVENT_SOURCE },
      reportingComponent: FIELD_MANAGER,
      firstTimestamp: timestamp,
      lastTimestamp: timestamp,
      count: 1,
    };
    return { verb: "create", resource: "events", namespace, body };
  }
}
