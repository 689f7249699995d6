const NONE: readonly never[] = Object.freeze([]);

/** Arrays rather than sets: most keys have one value, and there are many keys. */
export class MultiMap<Value> {
  readonly #values = new Map<string, Value[]>();

  get(key: string): readonly Value[] {
    return this.#values.get(key) ?? NONE;
  }

  keys(): Iterable<string> {
    return this.#values.keys();
  }

  add(key: string, value: Value): void {
    const values = this.#values.get(key);
    if (values === undefined) this.#values.set(key, [value]);
    else if (!values.includes(value)) values.push(value);
  }

  remove(key: string, value: Value): void {
    const values = this.#values.get(key);
    const at = values?.indexOf(value) ?? -1;
    if (values === undefined || at < 0) return;
    if (values.length === 1) this.#values.delete(key);
    else values.splice(at, 1);
  }

  set(key: string, value: Value, present: boolean): void {
    if (present) this.add(key, value);
    else this.remove(key, value);
  }
}
