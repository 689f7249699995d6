import type { Chunks } from "../input/bytes.ts";
import { cutOff, MAX_PREAMBLE_BYTES } from "../refusal.ts";
import type { Documents } from "./documents.ts";
import { JSON_START, readJson } from "./json.ts";
import { Window } from "./window.ts";
import { LINE_START_BYTES, YamlDocument, yamlMargin } from "./yaml.ts";
import { YamlParser } from "./yaml-parser.ts";

const LOG_START = "==== START logs for ";
const LOG_END = "==== END logs for ";
/** A byte-order mark comes again wherever files were joined, and flow YAML may follow its marker on one line. */
const PREFIX = /^(?:\ufeff|--- +(?=[{[]))/;

/** Finds the JSON and YAML documents in UTF-8 text, among prompts, warnings and the logs of a cluster-info dump. */
export async function splitDocuments(chunks: Chunks, documents: Documents): Promise<void> {
  const window = new Window(chunks);
  const parser = new YamlParser();
  while (documents.looksLikeDump || window.bytesRead <= MAX_PREAMBLE_BYTES) {
    const lineStart = await window.peek(LINE_START_BYTES);
    if (lineStart === "") return;
    const prefix = PREFIX.exec(lineStart)?.[0];
    const margin = yamlMargin(lineStart);
    if (prefix !== undefined) window.at += Buffer.byteLength(prefix);
    else if (JSON_START.test(lineStart)) await readJson(window, documents, parser);
    else if (margin !== undefined) await new YamlDocument(window, documents, parser, margin).read();
    else if (lineStart.startsWith(LOG_START)) await skipLog(window);
    else documents.otherLine(window.take(await window.lineLength(), 1));
  }
}

async function skipLog(window: Window): Promise<void> {
  const { line } = window;
  if (!(await window.skipPast(LOG_END))) throw cutOff(`in the log that starts at line ${line}`);
}
