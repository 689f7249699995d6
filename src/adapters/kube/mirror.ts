import { type Fields, fields, items } from "../../core/facts/fields.ts";
import type { ObjectFacts } from "../../core/facts/objects.ts";
import { isNewer } from "../../core/facts/versions.ts";
import type { ApiClient } from "./client.ts";
import type { Follower } from "./list-watch.ts";
import { identify, type Parser } from "./parse.ts";
import { isAbsent, isOk } from "./responses.ts";
import type { Lead } from "./restore-check.ts";
import type { ApiResponse, ApiTarget } from "./transport.ts";

interface MirrorSink<Facts> {
  changed(key: string, facts: Facts | undefined, before: Facts | undefined): void;
  /** The object as it was when deleted. Only a watch event shows that. */
  ended?(finalState: Facts): void;
}

/**
 * One resource's objects, from its watch and from the replies to our own requests. Replies come before the watch does,
 * so a decision always sees our own writes. Whichever arrives second, an object is never replaced by an older version.
 */
export class Mirror<Facts extends ObjectFacts> implements Follower {
  readonly #parse: Parser<Facts>;
  readonly #sink: MirrorSink<Facts>;
  readonly #objects = new Map<string, Facts>();
  /** Objects that a reply showed to be gone, until the watch agrees. */
  readonly #goneUids = new Set<string>();
  /** As they were last seen, by key, so that a late event cannot bring back an older object of the same name. */
  readonly #floors = new Map<string, ObjectFacts>();
  #position = "";
  #listing: { readonly keys: Set<string>; readonly goneBefore: Set<string> } | undefined;

  constructor(parse: Parser<Facts>, sink: MirrorSink<Facts>) {
    this.#parse = parse;
    this.#sink = sink;
  }

  get isFollowed(): boolean {
    return this.#position !== "";
  }

  get(key: string): Facts | undefined {
    return this.#objects.get(key);
  }

  all(): readonly Facts[] {
    return [...this.#objects.values()];
  }

  /** An object from the reply to a request. */
  learn(body: unknown): void {
    const object = fields(body);
    const id = identify(object);
    const { deletionTimestamp, deletionGracePeriodSeconds, finalizers } = fields(object.metadata);
    // The reply to removing the last finalizer shows an object that no longer exists.
    if (deletionTimestamp && !deletionGracePeriodSeconds && items(finalizers).length === 0) this.learnGone(id);
    else if (isNewer(id.version, this.#position)) this.#put(object, id);
  }

  /** The reply to a deletion with no grace period, which only a finalizer outlasts. */
  learnDeletion(known: ObjectFacts, body: unknown): void {
    if (items(fields(fields(body).metadata).finalizers).length > 0) this.learn(body);
    else this.learnGone(known);
  }

  /** Reads one object afresh, which may also show that etcd was restored. Gives the response if the read fails. */
  async refresh(client: ApiClient, target: ApiTarget & { readonly name: string }): Promise<ApiResponse | undefined> {
    const known = this.get(target.namespace ? `${target.namespace}/${target.name}` : target.name);
    const response = await client.send({ ...target, verb: "get" }, "urgent");
    if (isOk(response)) client.restores.compare(target.resource, known, response.body);
    if (isOk(response)) this.learn(response.body);
    else if (!isAbsent(response)) return response;
    else if (known) this.learnGone(known);
    return undefined;
  }

  learnGone({ key, uid }: ObjectFacts): void {
    const known = this.#objects.get(key);
    if (known?.uid !== uid) return;
    this.#floors.set(key, { key, uid, version: known.version });
    this.#goneUids.add(uid);
    this.#set(key, undefined);
  }

  lead(): Lead {
    const changed = this.all().filter(({ version }) => isNewer(version, this.#position));
    changed.sort((one, other) => (isNewer(one.version, other.version) ? 1 : -1));
    return { changed, gone: [...this.#floors.values()] };
  }

  listBegan(): void {
    this.#listing = { keys: new Set(), goneBefore: new Set(this.#goneUids) };
  }

  listed(object: Fields): void {
    const id = identify(object);
    this.#put(object, id);
    if (this.#objects.has(id.key)) this.#listing?.keys.add(id.key);
    this.#listing?.goneBefore.delete(id.uid);
  }

  listEnded(version: string): void {
    for (const [key, facts] of this.#objects) {
      const isLater = isNewer(facts.version, version);
      if (!this.#listing?.keys.has(key) && !isLater) this.#set(key, undefined);
    }
    for (const uid of this.#listing?.goneBefore ?? []) this.#goneUids.delete(uid);
    for (const [key, floor] of this.#floors) if (!isNewer(floor.version, version)) this.#floors.delete(key);
    this.#listing = undefined;
    this.#position = version;
  }

  watched(type: string, object: Fields): void {
    const id = identify(object);
    this.#position = id.version;
    if (type === "ADDED" || type === "MODIFIED") this.#put(object, id);
    if (type !== "DELETED") return;
    this.#goneUids.delete(id.uid);
    if (isNewer(id.version, this.#floors.get(id.key)?.version ?? "")) this.#floors.delete(id.key);
    const known = this.#objects.get(id.key);
    if (known && (known.uid === id.uid || isNewer(id.version, known.version))) this.#set(id.key, undefined);
    const finalState = this.#sink.ended && this.#parse(object, id);
    if (finalState) this.#sink.ended?.(finalState);
  }

  #put(object: Fields, id: ObjectFacts): void {
    const known = this.#objects.get(id.key);
    const lastSeen = known ?? this.#floors.get(id.key);
    if (this.#goneUids.has(id.uid) || !isNewer(id.version, lastSeen?.version ?? "")) return;
    if (known && known.uid !== id.uid && !this.#listing) this.#goneUids.add(known.uid);
    const facts = this.#parse(object, id);
    if (facts || known) this.#set(id.key, facts);
  }

  #set(key: string, facts: Facts | undefined): void {
    const before = this.#objects.get(key);
    if (facts) this.#objects.set(key, facts);
    else this.#objects.delete(key);
    this.#sink.changed(key, facts, before);
  }
}
