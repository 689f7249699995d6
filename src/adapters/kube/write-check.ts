// A mutating webhook or policy can drop part of a write, and the server still says OK. Only its reply shows that.

import { type Fields, fields, items, text, texts } from "../../core/facts/fields.ts";
import { isOwnTaint } from "../../core/facts/records.ts";

/** Each reads the part of a field that is ours, or gives undefined where the object lacks the field. */
const OUR_PARTS: readonly (readonly [section: string, field: string, part: (value: unknown) => unknown])[] = [
  ["metadata", "finalizers", (value) => texts(value).filter((name) => name.startsWith("external-attacher/"))],
  ["spec", "taints", (value) => items(value).map(fields).some(isOwnTaint)],
  ["status", "attached", (value) => value === true],
  ["status", "attachError", (value) => Boolean(value)],
  ["status", "detachError", (value) => Boolean(value)],
  ["status", "volumesAttached", (value) => items(value).map((entry) => text(fields(entry).name))],
];

/** The parts of a merge patch that the stored object does not show. What a webhook adds of its own is no matter. */
export function droppedParts(patch: Fields, stored: Fields): readonly string[] {
  const annotations = fields(fields(stored.metadata).annotations);
  const dropped = Object.entries(fields(fields(patch.metadata).annotations))
    .filter(([key, value]) => (annotations[key] ?? null) !== value)
    .map(([key]) => `annotation ${key}`);
  for (const [section, field, part] of OUR_PARTS) {
    const sent = fields(patch[section])[field];
    const shown = (value: unknown): string => String([part(value)].flat().sort());
    if (sent !== undefined && shown(sent) !== shown(fields(stored[section])[field]))
      dropped.push(`${section}.${field}`);
  }
  return dropped;
}
