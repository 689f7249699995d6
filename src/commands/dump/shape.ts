import { isFields } from "../../core/facts/fields.ts";

/**
 * What to keep of a value. `true` keeps a scalar or a list of scalars, and never a mapping, so that no field gets in
 * without being named. A mapping of shapes applies to each element of a list.
 */
export type Shape = true | Shapes | ((value: unknown) => unknown);

export interface Shapes {
  readonly [field: string]: Shape;
}

export function named(...names: readonly string[]): Shapes {
  return Object.fromEntries(names.map((name) => [name, true]));
}

/** Keeps the elements of a list, or the one value, that pass a test. */
export function where(test: (value: unknown) => boolean, shape: Shape): Shape {
  return (value) => cut(Array.isArray(value) ? value.filter(test) : test(value) ? value : undefined, shape);
}

/** Keeps the members of a mapping whose keys pass a test. */
export function keys(test: (key: string) => boolean, shape: Shape = true): Shape {
  return (value) => {
    const kept = isFields(value) ? Object.keys(value).filter(test) : [];
    return kept.length > 0 ? cut(value, Object.fromEntries(kept.map((key) => [key, shape]))) : undefined;
  };
}

/** Undefined when nothing is left. An empty mapping stays, since it can matter that a field is there. */
export function cut(value: unknown, shape: Shape): unknown {
  if (value === undefined || value === null) return undefined;
  if (typeof shape === "function") return shape(value);
  if (Array.isArray(value)) {
    const elements = value.map((element) => cut(element, shape)).filter((element) => element !== undefined);
    return elements.length > 0 ? elements : undefined;
  }
  if (shape === true) return isFields(value) ? undefined : value;
  if (!isFields(value)) return undefined;
  const kept: Record<string, unknown> = {};
  for (const [field, inner] of Object.entries(shape)) {
    const member = cut(value[field], inner);
    if (member !== undefined) kept[field] = member;
  }
  return kept;
}
