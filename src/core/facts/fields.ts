// Readers for untrusted JSON. A field of the wrong type reads as absent, so one odd object cannot stop the rest.
// A schema library would copy and check whole objects, and these run on every watch event.
import type { StringMap } from "../volumes/driver.ts";

export type Fields = Readonly<Record<string, unknown>>;

const NO_FIELDS: Readonly<Record<string, never>> = Object.freeze({});
const NO_ITEMS: readonly never[] = Object.freeze([]);

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function fields(value: unknown): Fields {
  return isFields(value) ? value : NO_FIELDS;
}

/** No fields for text that is no JSON object. */
export function parseFields(json: string): Fields {
  if (json === "") return NO_FIELDS;
  try {
    return fields(JSON.parse(json));
  } catch {
    return NO_FIELDS;
  }
}

export function text(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function integer(value: unknown): number | undefined {
  return typeof value === "number" && Number.isInteger(value) ? value : undefined;
}

export function items(value: unknown): readonly unknown[] {
  return Array.isArray(value) ? value : NO_ITEMS;
}

export function texts(value: unknown): readonly string[] {
  const all = items(value);
  if (all.length === 0) return NO_ITEMS;
  // Filtering would leave an array with room to grow, and facts keep these for a long time.
  return all.every(isText) ? all.slice() : all.filter(isText);
}

function isText(value: unknown): value is string {
  return typeof value === "string";
}

export function textMap(value: unknown): StringMap {
  if (!isFields(value)) return NO_FIELDS;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, text(item)]));
}

export function timeMs(value: unknown): number | undefined {
  const parsed = typeof value === "string" ? Date.parse(value) : Number.NaN;
  return Number.isNaN(parsed) ? undefined : parsed;
}
