// After etcd is restored from a snapshot, a watch waits in silence for a version that has yet to come again. Only a
// restore makes a version go back, so that is what is looked for, and always within one resource.
import type { ObjectFacts } from "../core/cluster/facts.ts";
import { fields, items, text } from "../core/fields.ts";
import type { Clock } from "../engine/ports.ts";
import { sleep } from "../engine/timers.ts";
import { isAbsent, isDenied, isInconclusive, isOk } from "./responses.ts";
import type { ApiResponse, ApiTarget, Resource } from "./transport.ts";
import { isNewer } from "./versions.ts";

/** The last change that a watch has seen, which is the first that a restore undoes. */
export interface Landmark {
  readonly namespace: string | undefined;
  readonly name: string;
  readonly version: string;
  readonly isDeleted: boolean;
}

/** How far one watch has come. */
export interface Progress {
  readonly target: ApiTarget;
  /** Takes in what a read of the landmark's object showed, which is undefined if it has gone. */
  readonly learn: (landmark: Landmark, object: unknown) => void;
  /** Empty until its first list is complete. */
  version: string;
  landmark: Landmark | undefined;
}

/** `unknown` is history that has been compacted away. A response is a failure to ask. */
export type Continuity = "unbroken" | "unknown" | ApiResponse;

interface Reader {
  send(call: ApiTarget & { readonly verb: "get" | "list" }, priority: "urgent"): Promise<ApiResponse>;
  rest(failures: number, response: ApiResponse): Promise<void>;
}

const PROBE_EVERY_MS = 20_000;
const SURE_FOR_MS = 30_000;
/** Those that mooring's roles may `get`. */
const PROBED: readonly Resource[] = ["leases", "nodes", "volumeattachments", "persistentvolumes", "csinodes"];
const NEVER = new Promise<never>(() => undefined);

function versionOf(object: unknown): string {
  return text(fields(fields(object).metadata).resourceVersion);
}

function mayPass(response: ApiResponse): boolean {
  return isInconclusive(response) || response.status === 429 || response.status === 401;
}

/** Notices a restore, and holds back whatever would act on the watches' view while one cannot be ruled out. */
export class RestoreCheck {
  readonly #client: Reader;
  readonly #clock: Clock;
  readonly #restored: (evidence: string) => void;
  readonly #followed = new Set<Progress>();
  readonly #broken = new Set<Progress>();
  readonly #probed = new Set(PROBED);
  #waiting: (() => void)[] = [];
  #probe: Promise<void> | undefined;
  #probedAtMs = Number.NEGATIVE_INFINITY;
  #isRestored = false;

  constructor(client: Reader, clock: Clock, restored: (evidence: string) => void) {
    this.#client = client;
    this.#clock = clock;
    this.#restored = restored;
  }

  /** Call whenever a watch has been listed or shown to be unbroken. */
  trust(progress: Progress): void {
    if (this.#followed.size === 0) void this.#probeForEver();
    this.#followed.add(progress);
    this.#broken.delete(progress);
    if (this.#broken.size === 0) for (const wake of this.#waiting.splice(0)) wake();
  }

  /** The watch has lost its server, which may come back with another history. */
  doubt(progress: Progress): void {
    this.#broken.add(progress);
  }

  /** Undefined if the view may be acted on now, or else what to wait for. After a restore that never comes. */
  whenSure(withinMs = SURE_FOR_MS): Promise<void> | undefined {
    if (this.#isRestored) return NEVER;
    if (this.#broken.size > 0) {
      return new Promise<void>((wake) => this.#waiting.push(wake)).then(() => this.whenSure(withinMs));
    }
    if (this.#followed.size === 0 || this.#clock.monotonicMs() - this.#probedAtMs <= withinMs) return undefined;
    return this.#probeOnce().then(() => this.whenSure(Number.POSITIVE_INFINITY));
  }

  /** For an object that was asked for when `known` had been seen already. */
  compare(resource: Resource, known: Pick<ObjectFacts, "key" | "version"> | undefined, object: unknown): void {
    const version = versionOf(object);
    if (known && version !== "" && isNewer(known.version, version))
      this.#found(`${resource} ${known.key} went back from version ${known.version} to ${version}`);
  }

  /** For a list that was asked for when the watch had come this far already. */
  compareList({ target, version }: Pick<Progress, "target" | "version">, list: unknown): void {
    this.compare(target.resource, { key: "list", version }, list);
  }

  /** Whether the server's history still holds the watch's. It takes one or two lists of one object. */
  async trace({ target, version, landmark }: Progress): Promise<Continuity> {
    const now = await this.#list(target, landmark);
    if (!isOk(now)) return mayPass(now) || isDenied(now) ? now : "unknown";
    if (versionOf(now.body) === "") return "unknown";
    this.compareList({ target, version }, now.body);
    if (!landmark) return "unbroken";
    const [item] = items(fields(now.body).items);
    this.compare(target.resource, { key: landmark.name, version: landmark.version }, item);
    if (this.#isRestored || versionOf(item) === landmark.version) return "unbroken";
    // It has changed or gone, in our history or in one that has overtaken it. Only ours has it as we last saw it.
    const seenAt = landmark.isDeleted ? String(Number(landmark.version) - 1) : landmark.version;
    const then = await this.#list(target, landmark, { resourceVersion: seenAt, resourceVersionMatch: "Exact" });
    if (!isOk(then) || versionOf(then.body) !== seenAt) return landmark.isDeleted && !item ? "unbroken" : "unknown";
    const [was] = items(fields(then.body).items);
    if (landmark.isDeleted ? was === undefined : versionOf(was) !== seenAt)
      this.#found(`${target.resource} ${landmark.name} has lost its change at version ${landmark.version}`);
    return "unbroken";
  }

  #list(target: ApiTarget, landmark: Landmark | undefined, at?: ApiTarget["query"]): Promise<ApiResponse> {
    const query = landmark
      ? { fieldSelector: `metadata.name=${landmark.name}`, ...at }
      : { ...target.query, limit: "1" };
    const namespace = landmark?.namespace ?? target.namespace;
    return this.#client.send({ verb: "list", resource: target.resource, namespace, query }, "urgent");
  }

  /** An API server that is left running breaks no watch, so one object is read now and then. */
  async #probeForEver(): Promise<never> {
    for (let restMs = PROBE_EVERY_MS; ; restMs = this.#probedAtMs + PROBE_EVERY_MS - this.#clock.monotonicMs()) {
      await sleep(this.#clock, restMs);
      if (this.#clock.monotonicMs() - this.#probedAtMs >= PROBE_EVERY_MS) await this.#probeOnce();
    }
  }

  #probeOnce(): Promise<void> {
    this.#probe ??= this.#probeUntilAnswered().finally(() => {
      this.#probe = undefined;
    });
    return this.#probe;
  }

  async #probeUntilAnswered(): Promise<void> {
    for (let failures = 1; ; failures += 1) {
      const sentAtMs = this.#clock.monotonicMs();
      const failure = await this.#readLandmarks();
      if (failure === undefined) {
        this.#probedAtMs = sentAtMs;
        return;
      }
      await this.#client.rest(failures, failure);
    }
  }

  /** The absence of a deleted object says nothing if it was newer than the snapshot, so one that exists is read too. */
  async #readLandmarks(): Promise<ApiResponse | undefined> {
    const sighted = [...this.#followed]
      .flatMap(({ landmark, ...rest }) =>
        landmark && this.#probed.has(rest.target.resource) ? { ...rest, landmark } : [],
      )
      .sort((one, other) => (isNewer(one.landmark.version, other.landmark.version) ? -1 : 1));
    for (const latest of new Set([sighted[0], sighted.find(({ landmark }) => !landmark.isDeleted)])) {
      const failure = latest && (await this.#readLandmark(latest));
      if (failure) return failure;
    }
    return undefined;
  }

  /** A `get`, since such a server answers lists from a cache that is as stale as we are. Gives a failure to ask. */
  async #readLandmark(latest: Progress & { readonly landmark: Landmark }): Promise<ApiResponse | undefined> {
    const { resource } = latest.target;
    const { namespace, name, version, isDeleted } = latest.landmark;
    const got = await this.#client.send({ verb: "get", resource, namespace, name }, "urgent");
    if (!isOk(got) && !isAbsent(got)) {
      if (mayPass(got)) return got;
      // An API server that has just started denies everyone, and that has broken the watches too.
      if (this.#broken.size > 0) return got;
      this.#probed.delete(resource);
      return this.#readLandmarks();
    }
    const current = isOk(got) ? versionOf(got.body) : "";
    if (isOk(got)) this.compare(resource, { key: name, version }, got.body);
    if (this.#isRestored || current === (isDeleted ? "" : version)) return undefined;
    latest.learn(latest.landmark, isOk(got) ? got.body : undefined);
    const listed = await this.#list(latest.target, latest.landmark);
    if (!isOk(listed)) return mayPass(listed) ? listed : undefined;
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
