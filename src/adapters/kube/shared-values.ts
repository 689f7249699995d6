// Thousands of objects repeat a node's name or a list of finalizers, and JSON.parse gives each its own copy.

/** Four times Kubernetes' limit on nodes. Starting afresh then costs only some sharing, and nothing piles up. */
const MAX_REMEMBERED = 20_000;

function pool<Value>(keyOf: (value: Value) => string): <Given extends Value>(value: Given) => Given {
  const known = new Map<string, Value>();
  return <Given extends Value>(value: Given): Given => {
    const key = keyOf(value);
    const first = known.get(key);
    if (first !== undefined) return first as Given;
    if (known.size === MAX_REMEMBERED) known.clear();
    known.set(key, value);
    return value;
  };
}

export const sharedText: (text: string) => string = pool<string>((text) => text);
/** For plain JSON that is never changed. */
export const sharedJson: <Value extends object>(value: Value) => Value = pool<object>(JSON.stringify);
