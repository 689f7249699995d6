export function chunks<Item>(all: readonly Item[], size: number): Item[][] {
  const count = Math.ceil(all.length / size);
  return Array.from({ length: count }, (_, index) => all.slice(index * size, (index + 1) * size));
}

export type Group<Item> = [Item, ...Item[]];

/** `Map.groupBy` needs Node.js 21. */
export function groupBy<Item, Key>(all: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Group<Item>> {
  const groups = new Map<Key, Group<Item>>();
  for (const item of all) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group === undefined) groups.set(key, [item]);
    else group.push(item);
  }
  return groups;
}

/** Enough for a cluster at Kubernetes' limits. */
const MAX_REMEMBERED = 200_000;

/** Sets a key in a cache of bounded size, dropping the key that was set longest ago when it is full. */
export function remember<Value>(hints: Map<string, Value>, key: string, value: Value): void {
  hints.delete(key);
  hints.set(key, value);
  if (hints.size > MAX_REMEMBERED) hints.delete(hints.keys().next().value ?? key);
}
