// The client library's informer is not used: it keeps whole objects, and cannot run on a passed-in clock.

import { type Fields, fields, integer, text } from "../../core/facts/fields.ts";
import type { ObjectFacts } from "../../core/facts/objects.ts";
import { isNewer } from "../../core/facts/versions.ts";
import type { Cancel, Clock, Random } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import type { ApiClient, Call } from "./client.ts";
import { listPages } from "./list-pages.ts";
import { identify } from "./parse.ts";
import { isDenied, isOk } from "./responses.ts";
import type { LastChange, Lead, WatchPosition } from "./restore-check.ts";
import type { ApiResponse, ApiTarget } from "./transport.ts";

/** Receives what a `ListWatch` lists and watches. `Mirror` is the usual one. */
export interface Follower {
  get?(key: string): ObjectFacts | undefined;
  learn?(object: unknown): void;
  learnGone?(known: ObjectFacts): void;
  lead?(): Lead;
  listBegan(): void;
  listed(object: Fields): void;
  listEnded(version: string): void;
  watched(type: string, object: Fields): void;
}

export interface FollowParts {
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  /** Zero turns paging off. */
  readonly pageSize?: number;
  /** No write depends on these objects, so a broken watch delays no write and is not checked for a restore of etcd. */
  readonly isAdvisory?: boolean;
}

const LISTED: ApiResponse = { status: 200, body: {} };
const LIST_TIMEOUT_MS = 60_000;
/** The server sends a bookmark about once a minute, so a watch that is silent for longer has died unnoticed. */
const SILENCE_MS = 90_000;
/** No event says that a watch has been accepted, but a refusal would have come within this time. */
const ACCEPTED_AFTER_MS = 2_000;
const WATCH_SECONDS = 300;
/** An API server that has just started denies everyone until it has read its roles. */
const DENIALS_AT_START = 4;
const EXPIRED = 410;

/** Keeps a follower in step with one resource for ever. */
export class ListWatch {
  /** Settles once the first list is complete. */
  readonly synced: Promise<void>;
  readonly #parts: FollowParts;
  readonly #target: ApiTarget;
  readonly #follower: Follower;
  readonly #skipsHistory: boolean;
  #markSynced: () => void = () => undefined;
  #hasWatched = false;
  readonly #position: WatchPosition;
  #mustList = true;
  #problem: string | undefined;

  /** With `skipsHistory` existing objects are not wanted, and the list only finds the version from which to watch. */
  constructor(parts: FollowParts, target: ApiTarget, follower: Follower, skipsHistory = false) {
    this.#parts = parts;
    this.#target = target;
    const learn: WatchPosition["learn"] = ({ namespace, name, version }, object) => {
      const known = follower.get?.(namespace ? `${namespace}/${name}` : name);
      if (object !== undefined) follower.learn?.(object);
      else if (known?.version === version) follower.learnGone?.(known);
    };
    this.#position = { target, learn, version: "", lastChange: undefined };
    this.#follower = follower;
    this.#skipsHistory = skipsHistory;
    this.synced = new Promise((resolve) => {
      this.#markSynced = resolve;
    });
  }

  get #isWitness(): boolean {
    return !this.#skipsHistory && !this.#parts.isAdvisory;
  }

  /** Why the follower is falling behind, while it is. */
  get problem(): string | undefined {
    return this.#problem;
  }

  /** Ends, with the reason, only if access is denied from the start. */
  async run(): Promise<string> {
    const { client } = this.#parts;
    for (let failures = 0, denials = 0; ; ) {
      const verb = this.#mustList ? "list" : "watch";
      const response = verb === "list" ? await this.#list() : await this.#watch();
      if (isOk(response)) {
        failures = 0;
        denials = 0;
        this.#problem = undefined;
        continue;
      }
      failures += 1;
      const problem = client.describe(verb, this.#target, response);
      denials = isDenied(response) && !this.#hasWatched ? denials + 1 : 0;
      if (denials >= DENIALS_AT_START) return problem;
      const isRoutine =
        response.status === EXPIRED ||
        (isDenied(response) && !this.#hasWatched) ||
        (verb === "watch" && failures === 1);
      if (!isRoutine) this.#report(problem);
      if (needsNewList(response)) this.#mustList = true;
      await this.#backOffAndCheck(failures, response);
    }
  }

  /** Writes wait while this runs, because etcd may be restored at any time while the watch is down. */
  async #backOffAndCheck(failures: number, response?: ApiResponse): Promise<void> {
    await this.#checkHistory();
    await this.#parts.client.rest(failures, response);
    await this.#checkHistory();
  }

  async #checkHistory(): Promise<void> {
    const { client } = this.#parts;
    if (!this.#isWitness || this.#position.version === "") return;
    client.restores.doubt(this.#position);
    for (let failures = 1; ; failures += 1) {
      const continuity = await client.restores.checkHistory(this.#position, this.#follower.lead?.());
      if (typeof continuity === "string") {
        if (continuity === "unknown") this.#mustList = true;
        if (!this.#mustList) client.restores.trust(this.#position);
        return;
      }
      if (failures > 1) this.#report(client.describe("list", this.#target, continuity));
      await client.rest(failures, continuity);
    }
  }

  #report(problem: string): void {
    if (problem !== this.#problem) this.#parts.log.warn({ resource: this.#target.resource }, problem);
    this.#problem = problem;
  }

  /** Names no version, so that the server answers from its present state and not from a cache that may lag. */
  async #list(): Promise<ApiResponse> {
    const { client, pageSize, isAdvisory } = this.#parts;
    const restores = isAdvisory ? undefined : client.restores;
    const priority = isAdvisory ? "background" : "urgent";
    const send = (call: Call): Promise<ApiResponse> => client.send({ ...call, timeoutMs: LIST_TIMEOUT_MS }, priority);
    const pages = this.#skipsHistory
      ? listPages({ ...this.#target, query: undefined }, send, { pageSize: 1 })
      : listPages(this.#target, send, { pageSize });
    let version = "";
    let newest: LastChange | undefined;
    for await (const page of pages) {
      if (!page.ok) return page.response;
      version = page.version;
      restores?.compareList(this.#position, page.response.body);
      if (page.isFirst) this.#follower.listBegan();
      for (const item of page.items) {
        const id = identify(item);
        const known = this.#follower.get?.(id.key);
        // A reply may have brought a change from after the list began.
        if (known && !isNewer(known.version, version)) restores?.compare(this.#target.resource, known, item);
        if (isNewer(id.version, newest?.version ?? "")) newest = changeOf(item, false);
        this.#follower.listed(item);
      }
      if (this.#skipsHistory) break;
    }
    this.#follower.listEnded(version);
    this.#mustList = false;
    Object.assign(this.#position, { version, lastChange: newest });
    if (this.#isWitness) restores?.trust(this.#position);
    this.#markSynced();
    return LISTED;
  }

  async #watch(): Promise<ApiResponse> {
    const { client, clock, random } = this.#parts;
    const timeoutSeconds = String(Math.floor(WATCH_SECONDS * (1 + random())));
    const query = {
      ...this.#target.query,
      resourceVersion: this.#position.version,
      allowWatchBookmarks: "true",
      timeoutSeconds,
    };
    const beganMs = clock.monotonicMs();
    let heardMs = beganMs;
    let error: ApiResponse | undefined;
    const watch = client.watch({ ...this.#target, query }, ({ type, object }) => {
      if (error) return;
      const event = fields(object);
      if (type === "ERROR") {
        error = { status: integer(event.code) ?? 500, body: event };
        watch.cancel();
        return;
      }
      const version = text(fields(event.metadata).resourceVersion);
      if (version === "") return;
      heardMs = clock.monotonicMs();
      this.#noteWorking();
      this.#position.version = version;
      if (type !== "BOOKMARK") this.#position.lastChange = changeOf(event, type === "DELETED");
      this.#follower.watched(type, event);
    });
    let cancelCheck: Cancel;
    const check = (): void => {
      const leftMs = heardMs + SILENCE_MS - clock.monotonicMs();
      if (leftMs <= 0) watch.cancel();
      else cancelCheck = clock.after(leftMs, check);
    };
    cancelCheck = clock.after(this.#problem ? ACCEPTED_AFTER_MS : SILENCE_MS, () => {
      this.#problem = undefined;
      check();
    });
    const response = await watch.ended;
    cancelCheck();
    this.#hasWatched ||= !isDenied(response) && clock.monotonicMs() - beganMs >= ACCEPTED_AFTER_MS;
    if (error) return error;
    if (!isOk(response)) return response;
    this.#noteWorking();
    const lastedMs = clock.monotonicMs() - beganMs;
    if (lastedMs < 1_000) await this.#backOffAndCheck(1);
    // A server that shuts down ends its watches cleanly too, so any early end may hide a restore.
    else if (lastedMs < (Number(timeoutSeconds) - 1) * 1_000) await this.#checkHistory();
    return response;
  }

  #noteWorking(): void {
    this.#hasWatched = true;
    this.#problem = undefined;
  }
}

function changeOf(object: Fields, isDeleted: boolean): LastChange {
  const { namespace, name, resourceVersion } = fields(object.metadata);
  return { namespace: text(namespace) || undefined, name: text(name), version: text(resourceVersion), isDeleted };
}

function needsNewList({ status, body }: ApiResponse): boolean {
  return status === EXPIRED || /too large resource version/i.test(text(fields(body).message));
}
