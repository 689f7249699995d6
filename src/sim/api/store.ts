import { RESOURCES, type Resource } from "../../adapters/kube/transport.ts";
import type { Change, KubeObject, ObjectOf } from "./objects.ts";
import { keyOf } from "./objects.ts";

export interface Snapshot {
  readonly version: number;
  readonly compactedVersion: number;
  readonly history: readonly Change[];
  readonly objects: readonly (readonly [Resource, ReadonlyMap<string, KubeObject>])[];
}

/** What etcd is to the real server: the current objects, one version counter, and recent history. */
export class Store {
  #version = 100;
  #compactedVersion = 0;
  #history: Change[] = [];
  #observers: readonly ((change: Change) => void)[] = [];
  readonly #objects = Object.fromEntries(Object.keys(RESOURCES).map((resource) => [resource, new Map()])) as Record<
    Resource,
    Map<string, KubeObject>
  >;

  get version(): number {
    return this.#version;
  }

  /** `key` is the name, after `namespace/` where there is one. */
  get<R extends Resource>(resource: R, key: string): ObjectOf<R> | undefined {
    return this.#objects[resource].get(key) as ObjectOf<R> | undefined;
  }

  all<R extends Resource>(resource: R): ObjectOf<R>[] {
    return [...this.#objects[resource].values()] as ObjectOf<R>[];
  }

  put(resource: Resource, object: KubeObject, by: string): KubeObject {
    const key = keyOf(object.metadata);
    const before = this.#objects[resource].get(key);
    const after = this.#atNextVersion(object);
    this.#objects[resource].set(key, after);
    this.#announce({ resource, before, after, object: after, version: this.#version, by } as Change);
    return after;
  }

  remove(resource: Resource, before: KubeObject, by: string): KubeObject {
    const object = this.#atNextVersion(before);
    this.#objects[resource].delete(keyOf(before.metadata));
    this.#announce({ resource, before, after: undefined, object, version: this.#version, by } as Change);
    return object;
  }

  /** Observers are called in the middle of a write, so they must not write. */
  observe(observer: (change: Change) => void): () => void {
    this.#observers = [...this.#observers, observer];
    return () => {
      this.#observers = this.#observers.filter((other) => other !== observer);
    };
  }

  remembers(version: number): boolean {
    return version >= this.#compactedVersion;
  }

  changesAfter(version: number): readonly Change[] {
    return this.#history.slice(Math.max(0, version - this.#version + this.#history.length));
  }

  /** Forgets all history, which expires every earlier version and continue token. */
  compact(): void {
    this.#compactedVersion = ++this.#version;
    this.#history = [];
  }

  /** For a version that it remembers. */
  allAt(resource: Resource, version: number): KubeObject[] {
    const objects = new Map(this.#objects[resource]);
    for (const change of this.changesAfter(version).toReversed()) {
      if (change.resource !== resource) continue;
      if (change.before) objects.set(keyOf(change.object.metadata), change.before);
      else objects.delete(keyOf(change.object.metadata));
    }
    return [...objects.values()];
  }

  snapshot(): Snapshot {
    const objects = (Object.keys(RESOURCES) as Resource[]).map((one) => [one, new Map(this.#objects[one])] as const);
    return { version: this.#version, compactedVersion: this.#compactedVersion, history: [...this.#history], objects };
  }

  /** Observers are told nothing, as watches are not. */
  restore({ version, compactedVersion, history, objects }: Snapshot): void {
    this.#version = version;
    this.#compactedVersion = compactedVersion;
    this.#history = [...history];
    for (const [resource, kept] of objects) this.#objects[resource] = new Map(kept);
  }

  #atNextVersion(object: KubeObject): KubeObject {
    return { ...object, metadata: { ...object.metadata, resourceVersion: String(++this.#version) } };
  }

  #announce(change: Change): void {
    this.#history.push(change);
    for (const observer of this.#observers) observer(change);
  }
}
