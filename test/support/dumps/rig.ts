import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { type Fields, fields } from "../../../src/core/facts/fields.ts";
import { readDumps } from "../../../src/snapshot/files/read-dumps.ts";
import type { ReadSummary, Sink } from "../../../src/snapshot/sink.ts";

export type Files = Readonly<Record<string, string | Buffer>>;

export interface Collected extends ReadSummary {
  /** By `resource namespace/name` or `listing id`, without the kind, which not every source gives. */
  readonly objects: Readonly<Record<string, Fields>>;
}

export function samplePath(name: string): string {
  return fileURLToPath(new URL(`../../../test/samples/${name}`, import.meta.url));
}

export function sample(name: string): string {
  return readFileSync(samplePath(name), "utf8");
}

export async function collect(read: (sink: Sink) => Promise<ReadSummary>): Promise<Collected> {
  const objects: Record<string, Fields> = {};
  const readSummary = await read({
    object(resource, { kind: _kind, apiVersion: _apiVersion, ...object }) {
      const { namespace, name } = fields(object.metadata);
      objects[`${resource} ${namespace ? `${namespace}/` : ""}${name}`] = object;
    },
    cloudRecord(listing, record, id) {
      objects[`${listing} ${id}`] = record;
    },
  });
  return { ...readSummary, objects };
}

/** A folder that lasts for this test. */
export function folderOf(files: Files): string {
  const folder = mkdtempSync(join(tmpdir(), "mooring-dump-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function readPaths(...paths: string[]): Promise<Collected> {
  return collect((sink) => readDumps(paths, sink));
}

/** Reads each content from a file of its own, in this order. */
export function read(...contents: (string | Buffer)[]): Promise<Collected> {
  const folder = folderOf(Object.fromEntries(contents.map((content, index) => [`file-${index}`, content])));
  return readPaths(...contents.map((_, index) => join(folder, `file-${index}`)));
}

export function scopes({ known }: ReadSummary): Record<string, string | string[]> {
  return Object.fromEntries([...known].map(([resource, scope]) => [resource, scope === "all" ? scope : [...scope]]));
}
