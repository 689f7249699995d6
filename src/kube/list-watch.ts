// The client library's informer is not used: it keeps whole objects, and cannot run on a passed-in clock.
import { type Fields, fields, integer, items, text } from "../core/fields.ts";
import type { Cancel, Clock, Log, Random } from "../engine/ports.ts";
import type { ApiClient } from "./client.ts";
import { isDenied, isOk } from "./responses.ts";
import type { ApiResponse, ApiTarget } from "./transport.ts";

export interface Follower {
  listBegan(version: string): void;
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
}

const PAGE_SIZE = 500;
const LIST_TIMEOUT_MS = 60_000;
/** The server sends a bookmark about once a minute, so a watch that is silent for longer has died unnoticed. */
const SILENCE_MS = 90_000;
/** No event says that a watch has begun, but a refusal would have come by now. */
const LET_IN_AFTER_MS = 2_000;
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
  #version = "";
  #problem: string | undefined;

  /** With `skipsHistory`, the list only finds the point from which to watch. */
  constructor(parts: FollowParts, target: ApiTarget, follower: Follower, skipsHistory = false) {
    this.#parts = parts;
    this.#target = target;
    this.#follower = follower;
    this.#skipsHistory = skipsHistory;
    this.synced = new Promise((resolve) => {
      this.#markSynced = resolve;
    });
  }

  /** Why the follower is falling behind, while it is. */
  get problem(): string | undefined {
    return this.#problem;
  }

  /** Ends, with the reason, only if access is denied from the start. */
  async run(): Promise<string> {
    const { client, log } = this.#parts;
    for (let failures = 0, denials = 0; ; ) {
      const verb = this.#version === "" ? "list" : "watch";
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
      if (!isRoutine && problem !== this.#problem) log.warn({ resource: this.#target.resource }, problem);
      if (!isRoutine) this.#problem = problem;
      if (needsNewList(response)) this.#version = "";
      await client.rest(failures, response);
    }
  }

  /** Names no version, so that the server answers from its present state and not from a cache that may lag. */
  async #list(): Promise<ApiResponse> {
    for (let token = ""; ; ) {
      const limit = String(this.#parts.pageSize ?? PAGE_SIZE);
      const page = this.#skipsHistory ? { limit: "1" } : { ...this.#target.query, limit };
      const query = token === "" ? page : { ...page, continue: token };
      const response = await this.#parts.client.send(
        { ...this.#target, verb: "list", query, timeoutMs: LIST_TIMEOUT_MS },
        "urgent",
      );
      if (!isOk(response)) return response;
      const body = fields(response.body);
      const metadata = fields(body.metadata);
      const version = text(metadata.resourceVersion);
      // Taking this for an empty list would make every volume look unwanted.
      if (version === "") return { status: 502, body: { message: "the reply is not a Kubernetes list" } };
      if (token === "") this.#follower.listBegan(version);
      for (const item of items(body.items)) this.#follower.listed(fields(item));
      token = this.#skipsHistory ? "" : text(metadata.continue);
      if (token !== "") continue;
      this.#follower.listEnded(version);
      this.#version = version;
      this.#markSynced();
      return response;
    }
  }

  async #watch(): Promise<ApiResponse> {
    const { client, clock, random } = this.#parts;
    const timeoutSeconds = String(Math.floor(WATCH_SECONDS * (1 + random())));
    const query = {
      ...this.#target.query,
      resourceVersion: this.#version,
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
      this.#version = version;
      this.#follower.watched(type, event);
    });
    let cancelCheck: Cancel;
    const check = (): void => {
      const leftMs = heardMs + SILENCE_MS - clock.monotonicMs();
      if (leftMs <= 0) watch.cancel();
      else cancelCheck = clock.after(leftMs, check);
    };
    cancelCheck = clock.after(this.#problem ? LET_IN_AFTER_MS : SILENCE_MS, () => {
      this.#problem = undefined;
      check();
    });
    const response = await watch.ended;
    cancelCheck();
    this.#hasWatched ||= !isDenied(response) && clock.monotonicMs() - beganMs >= LET_IN_AFTER_MS;
    if (error) return error;
    if (!isOk(response)) return response;
    this.#noteWorking();
    if (clock.monotonicMs() - beganMs < 1_000) await client.rest(1);
    return response;
  }

  #noteWorking(): void {
    this.#hasWatched = true;
    this.#problem = undefined;
  }
}

function needsNewList({ status, body }: ApiResponse): boolean {
  return status === EXPIRED || /too large resource version/i.test(text(fields(body).message));
}
