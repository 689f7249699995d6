import { createWriteStream } from "node:fs";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { SNAPSHOT_RESOURCES } from "../../snapshot/sink.ts";
import { UsageError } from "../../util/usage-error.ts";
import { Exit } from "../shared/exit.ts";
import { type Io, say } from "../shared/output.ts";
import { withSource } from "../shared/source.ts";
import type { DumpFlags } from "./flags.ts";
import { SmallDump } from "./small-dump.ts";

export function dump(flags: DumpFlags, io: Io): Promise<number> {
  return withSource(flags, io, async ({ read }) => {
    const small = new SmallDump();
    const readSummary = await read(small);
    const where = `namespace ${flags.namespace}`;
    if (readSummary.namespace === "absent")
      throw new UsageError(`${where}: there is no such namespace; see kubectl get namespaces`);
    if (readSummary.namespace === "unknown") say(io, `${where} has no pod or claim that could be read; check its name`);
    await write(Readable.from(small.text(readSummary)), flags.outputFile);
    for (const reason of readSummary.unread.values()) say(io, reason);
    const missing = SNAPSHOT_RESOURCES.filter(
      (resource) => !readSummary.known.has(resource) && !readSummary.unread.has(resource),
    );
    if (missing.length > 0) say(io, `the source has no list of ${missing.join(", ")}`);
    return Exit.ok;
  });
}

async function write(text: Readable, path: string | undefined): Promise<void> {
  try {
    if (path === undefined || path === "-") await pipeline(text, process.stdout, { end: false });
    else await pipeline(text, createWriteStream(path));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "EPIPE") return;
    throw new UsageError(`cannot write ${path} (${code}); check its folder, permissions and free space`);
  }
}
