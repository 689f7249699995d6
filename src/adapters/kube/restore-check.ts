// Detects that etcd was restored from a snapshot. A watch does not notice: it silently waits for resourceVersions
// above the last that it saw. Only a restore makes a resourceVersion go back, so this looks for that, within one
// resource.

import { fields, items, text } from "../../core/facts/fields.ts";
import type { ObjectFacts } from "../../core/facts/objects.ts";
import { isNewer } from "../../core/facts/versions.ts";
import type { Clock } from "../../util/clock.ts";
import { singleFlight } from "../../util/single-flight.ts";
import { sleep } from "../../util/timers.ts";
import { isAbsent, isDenied, isOk, isTransient } from "./responses.ts";
import type { ApiResponse, ApiTarget, Resource } from "./transport.ts";

/** The last change that a watch has seen, which is the first that a restore undoes. */
export interface LastChange {
  readonly namespace: string | undefined;
  readonly name: string;
  readonly version: string;
  readonly isDeleted: boolean;
}

/** How far one watch has come. */
export interface WatchPosition {
  readonly target: ApiTarget;
  /** Passes on a fresh read of the object that changed last. `object` is undefined if it has gone. */
  readonly learn: (lastChange: LastChange, object: unknown) => void;
  /** Empty until its first list is complete. */
  version: string;
  lastChange: LastChange | undefined;
}

/** What replies have shown and the watch has not, oldest first. A restore may undo this and nothing else. */
export interface Lead {
  readonly changed: readonly ObjectFacts[];
  readonly gone: readonly ObjectFacts[];
}

/**
 * Whether the server still has the history that a watch saw. `unknown` if etcd has compacted it; a response if asking
 * failed.
 */
type Continuity = "unbroken" | "unknown" | ApiResponse;

/** The part of `ApiClient` that the check uses. */
interface Reader {
  send(call: ApiTarget & { readonly verb: "get" | "list" }, priority: "urgent"): Promise<ApiResponse>;
  rest(failures: number, response: ApiResponse): Promise<void>;
}

const PROBE_EVERY_MS = 20_000;
const SURE_FOR_MS = 30_000;
/** Those that mooring's roles may `get`. */
const PROBED: readonly Resource[] = ["leases", "nodes", "volumeattachments", "persistentvolumes", "csinodes"];
/** A restore undoes the newest changes first. One would do, but the very last replies may come from after it. */
const LEAD_CHECKED = 16;
const NEVER = new Promise<never>(() => undefined);

function versionOf(object: unknown): string {
  return text(fields(fields(object).metadata).resourceVersion);
}

function changeTo({ key, version }: ObjectFacts): LastChange {
  const slash = key.indexOf("/");
  return {
    namespace: slash < 0 ? undefined : key.slice(0, slash),
    name: key.slice(slash + 1),
    version,
    isDeleted: false,
  };
}

function failed(response: ApiResponse): Continuity {
  return isWorthRetrying(response) || isDenied(response) ? response : "unknown";
}

function isWorthRetrying(response: ApiResponse): boolean {
  return isTransient(response) || response.status === 401;
}

/** Notices a restore, and holds back whatever would act on the watches' view while one cannot be ruled out. */
export class RestoreCheck {
  readonly #client: Reader;
  readonly #clock: Clock;
  readonly #restored: (evidence: string) => void;
  readonly #followed = new Set<WatchPosition>();
  readonly #broken = new Set<WatchPosition>();
  readonly #probed = new Set(PROBED);
  readonly #waiting: (() => void)[] = [];
  readonly #probeOnce = singleFlight(() => this.#probeUntilAnswered());
  #probedAtMs = Number.NEGATIVE_INFINITY;
  #isRestored = false;

  constructor(client: Reader, clock: Clock, restored: (evidence: string) => void) {
    this.#client = client;
    this.#clock = clock;
    this.#restored = restored;
  }

  /** Call whenever a watch has been listed or shown to be unbroken. */
  trust(position: WatchPosition): void {
    if (this.#followed.size === 0) void this.#probeForEver();
    this.#followed.add(position);
    this.#broken.delete(position);
    if (this.#broken.size === 0) for (const wake of this.#waiting.splice(0)) wake();
  }

  /** Call when a watch has lost its server, which may come back restored. */
  doubt(position: WatchPosition): void {
    this.#broken.add(position);
  }

  /**
   * Undefined if the watches can be trusted now, or else a promise to wait for. After a restore that promise never
   * settles.
   */
  whenSure(withinMs = SURE_FOR_MS): Promise<void> | undefined {
    if (this.#isRestored) return NEVER;
    if (this.#broken.size > 0) {
      return new Promise<void>((wake) => this.#waiting.push(wake)).then(() => this.whenSure(withinMs));
    }
    if (this.#followed.size === 0 || this.#clock.monotonicMs() - this.#probedAtMs <= withinMs) return undefined;
    return this.#probeOnce().then(() => this.whenSure(Number.POSITIVE_INFINITY));
  }

  /** Looks for a version that went back. `known` must have been seen before `object` was requested. */
  compare(resource: Resource, known: Pick<ObjectFacts, "key" | "version"> | undefined, object: unknown): void {
    const version = versionOf(object);
    if (known && version !== "" && isNewer(known.version, version))
      this.#found(`${resource} ${known.key} went back from version ${known.version} to ${version}`);
  }

  /** The same for a list's version and the watch's. */
  compareList({ target, version }: Pick<WatchPosition, "target" | "version">, list: unknown): void {
    this.compare(target.resource, { key: "list", version }, list);
  }

  /** Checks that the server still has the watch's last change, and what replies have shown since. */
  async checkHistory(
    position: WatchPosition,
    { changed, gone }: Lead = { changed: [], gone: [] },
  ): Promise<Continuity> {
    const changes = [position.lastChange, ...changed.slice(-LEAD_CHECKED).map(changeTo)];
    const results = await Promise.all([
      ...changes.map((change) => this.#checkChange(position, change)),
      ...gone.slice(-LEAD_CHECKED).map((object) => this.#checkGone(position.target, object)),
    ]);
    return (
      results.find((result) => typeof result !== "string") ?? (results.includes("unknown") ? "unknown" : "unbroken")
    );
  }

  async #checkGone(target: ApiTarget, gone: ObjectFacts): Promise<Continuity> {
    const now = await this.#list(target, changeTo(gone));
    if (!isOk(now)) return failed(now);
    const [item] = items(fields(now.body).items);
    if (fields(fields(item).metadata).uid === gone.uid)
      this.#found(`${target.resource} ${gone.key} is back from deletion`);
    return "unbroken";
  }

  /** It takes one or two lists of one object. */
  async #checkChange({ target, version }: WatchPosition, lastChange: LastChange | undefined): Promise<Continuity> {
    const now = await this.#list(target, lastChange);
    if (!isOk(now)) return failed(now);
    if (versionOf(now.body) === "") return "unknown";
    this.compareList({ target, version }, now.body);
    if (!lastChange) return "unbroken";
    const [item] = items(fields(now.body).items);
    this.compare(target.resource, { key: lastChange.name, version: lastChange.version }, item);
    if (this.#isRestored || versionOf(item) === lastChange.version) return "unbroken";
    // The object has changed or gone, either normally or after a restore. Only without a restore does a list at the
    // old version still show it as we saw it.
    const seenAt = lastChange.isDeleted ? String(Number(lastChange.version) - 1) : lastChange.version;
    const then = await this.#list(target, lastChange, { resourceVersion: seenAt, resourceVersionMatch: "Exact" });
    if (!isOk(then) || versionOf(then.body) !== seenAt) return lastChange.isDeleted && !item ? "unbroken" : "unknown";
    const [was] = items(fields(then.body).items);
    if (lastChange.isDeleted ? was === undefined : versionOf(was) !== seenAt)
      this.#found(`${target.resource} ${lastChange.name} has lost its change at version ${lastChange.version}`);
    return "unbroken";
  }

  #list(target: ApiTarget, lastChange: LastChange | undefined, at?: ApiTarget["query"]): Promise<ApiResponse> {
    const query = lastChange
      ? { fieldSelector: `metadata.name=${lastChange.name}`, ...at }
      : { ...target.query, limit: "1" };
    const namespace = lastChange?.namespace ?? target.namespace;
    return this.#client.send({ verb: "list", resource: target.resource, namespace, query }, "urgent");
  }

  /** A restore under a running API server breaks no watch, so one object is read now and then. */
  async #probeForEver(): Promise<never> {
    for (let restMs = PROBE_EVERY_MS; ; restMs = this.#probedAtMs + PROBE_EVERY_MS - this.#clock.monotonicMs()) {
      await sleep(this.#clock, restMs);
      if (this.#clock.monotonicMs() - this.#probedAtMs >= PROBE_EVERY_MS) await this.#probeOnce();
    }
  }

  async #probeUntilAnswered(): Promise<void> {
    for (let failures = 1; ; failures += 1) {
      const sentAtMs = this.#clock.monotonicMs();
      const failure = await this.#readNewestChanges();
      if (failure === undefined) {
        this.#probedAtMs = sentAtMs;
        return;
      }
      await this.#client.rest(failures, failure);
    }
  }

  /**
   * Reads the newest change of all. If that was a deletion it also reads the newest object that exists, because an
   * object created after the snapshot is absent after a restore too.
   */
  async #readNewestChanges(): Promise<ApiResponse | undefined> {
    const candidates = [...this.#followed]
      .flatMap(({ lastChange, ...rest }) =>
        lastChange && this.#probed.has(rest.target.resource) ? { ...rest, lastChange } : [],
      )
      .sort((one, other) => (isNewer(one.lastChange.version, other.lastChange.version) ? -1 : 1));
    for (const latest of new Set([candidates[0], candidates.find(({ lastChange }) => !lastChange.isDeleted)])) {
      const failure = latest && (await this.#readChange(latest));
      if (failure) return failure;
    }
    return undefined;
  }

  /**
   * Uses `get`, which reaches etcd, because a running API server answers lists from its stale cache. Gives the
   * response if asking failed.
   */
  async #readChange(latest: WatchPosition & { readonly lastChange: LastChange }): Promise<ApiResponse | undefined> {
    const { resource } = latest.target;
    const { namespace, name, version, isDeleted } = latest.lastChange;
    const got = await this.#client.send({ verb: "get", resource, namespace, name }, "urgent");
    if (!isOk(got) && !isAbsent(got)) {
      if (isWorthRetrying(got)) return got;
      // An API server that has just started denies everyone, and that has broken the watches too.
      if (this.#broken.size > 0) return got;
      this.#probed.delete(resource);
      return this.#readNewestChanges();
    }
    const current = isOk(got) ? versionOf(got.body) : "";
    if (isOk(got)) this.compare(resource, { key: name, version }, got.body);
    if (this.#isRestored || current === (isDeleted ? "" : version)) return undefined;
    latest.learn(latest.lastChange, isOk(got) ? got.body : undefined);
    const listed = await this.#list(latest.target, latest.lastChange);
    if (!isOk(listed)) return isWorthRetrying(listed) ? listed : undefined;
    this.compareList(latest, listed.body);
    if (versionOf(items(fields(listed.body).items)[0]) === version)
      this.#found(`${resource} ${name} is listed at version ${version}, which etcd does not have`);
    return undefined;
  }

  #found(evidence: string): void {
    if (this.#isRestored) return;
    this.#isRestored = true;
    this.#restored(evidence);
  }
}
