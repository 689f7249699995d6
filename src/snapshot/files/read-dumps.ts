import { Coverage } from "../coverage.ts";
import { Gate } from "../objects/gate.ts";
import { ReadError, type ReadSummary, type Sink, Warnings } from "../sink.ts";
import { FileReader, type Reading } from "./file-reader.ts";
import type { Chunks } from "./input/bytes.ts";
import { type FileVisitor, nameOf, type Origin, visitPath } from "./input/files.ts";
import { LIST_AGAIN, MAKE_ONE, Refusal } from "./refusal.ts";
import { splitDocuments } from "./split/split.ts";

/** Reads one path that was given, and all that is found under it. */
class PathReader implements FileVisitor {
  gaveObjects = false;
  /** Why a well-formed file gave nothing. That is no fault as long as another path gives something. */
  emptyReason: string | undefined;
  readonly #reading: Reading;

  constructor(reading: Reading) {
    this.#reading = reading;
  }

  async text({ name, found }: Origin, chunks: Chunks): Promise<void> {
    const file = new FileReader(name, this.#reading);
    try {
      await splitDocuments(chunks, file);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const reason = file.hasCloudRecords ? error.message.replace(MAKE_ONE, LIST_AGAIN) : error.message;
      // A file that was found in a folder may be skipped, but not once some of its objects have reached the sink.
      if (file.gaveObjects || !found) throw new ReadError(`${name} ${reason}`);
      if (file.looksLikeDump) this.skipped({ name, found }, reason);
      return;
    }
    file.finish();
    if (file.gaveObjects) this.gaveObjects = true;
    else if (!found && file.looksLikeDump) this.emptyReason = file.leftovers.explain();
    else if (!found) throw new Refusal(file.leftovers.explain());
  }

  skipped({ name }: Origin, reason: string): void {
    this.#reading.warnings.add(`skipped ${name}, which ${reason}`);
  }
}

/** Reads files, folders and archives, with "-" for standard input. Throws `ReadError`. */
export async function readDumps(paths: readonly string[], sink: Sink): Promise<ReadSummary> {
  const reading: Reading = {
    gate: new Gate(sink),
    coverage: new Coverage(),
    warnings: new Warnings(),
    unread: new Map(),
    contexts: new Set(),
  };
  const { gate, coverage, warnings, unread, contexts } = reading;
  const emptyPaths: string[] = [];
  const distinct = new Set(paths);
  for (const path of distinct) {
    const reader = new PathReader(reading);
    try {
      await visitPath(path, reader);
    } catch (error) {
      throw error instanceof Refusal ? new ReadError(`${nameOf(path)} ${error.message}`) : error;
    }
    if (reader.gaveObjects) continue;
    if (reader.emptyReason === undefined) throw new ReadError(`${nameOf(path)} has no dump in it; ${MAKE_ONE}`);
    emptyPaths.push(`${nameOf(path)} ${reader.emptyReason}`);
  }
  if (emptyPaths.length === distinct.size) throw new ReadError(emptyPaths[0] ?? `no file was given; ${MAKE_ONE}`);
  for (const line of emptyPaths) warnings.add(line.slice(0, line.lastIndexOf(";")));
  for (const listing of gate.contradictory) {
    coverage.spoil(listing);
    warnings.add(`the listings of ${listing} contradict each other; give only the newest`);
  }
  if (contexts.size > 1) warnings.add(`the dumps are of ${[...contexts].join(" and ")}; give those of one cluster`);
  const context = contexts.size === 1 ? [...contexts][0] : undefined;
  const { known, listings } = coverage.conclude(warnings);
  for (const resource of known.keys()) unread.delete(resource);
  return { context, known, unread, listings, newestMs: gate.newestMs, warnings: warnings.list() };
}
