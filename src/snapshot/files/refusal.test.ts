import { gzipSync } from "node:zlib";
import fc from "fast-check";
import yaml from "js-yaml";
import { expect, test } from "vitest";
import { folderOf, read, readPaths, sample } from "../../../test/support/dumps/rig.ts";
import { ReadError } from "../sink.ts";
import { MAX_OBJECT_BYTES } from "./refusal.ts";

const YAML = sample("cluster-dump.yaml");
const JSON_TEXT = JSON.stringify(yaml.load(YAML), null, 4);
const SECRET = "hunter2";
const HUGE = "x".repeat(MAX_OBJECT_BYTES + 1);
const inList = (item) => `apiVersion: v1\nitems:\n- ${item}\nkind: List\n`;
const laughs = Array.from({ length: 30 }, (_, n) => `  l${n + 1}: &l${n + 1} [*l${n}, *l${n}, *l${n}]`).join("\n");

test.each(
  [
    ["nothing", "", /is empty/],
    ["blank lines", "\ufeff\r\n\r\n", /is empty/],
    ["a table", `Warning: old\nNAME   READY   STATUS\n${SECRET}   1/1   Running\n`, /holds a table/],
    [
      "a description",
      `Name:   web\nEnvironment:\n  TOKEN: ${SECRET}\nVolumes:\n  data:\n    Type: EmptyDir\n`,
      /kubectl describe/,
    ],
    ["the AWS CLI's text", "VOLUMES\teu-west-1a\t2026\n", /--output json$/],
    ["gcloud's table", "NAME  ZONE  MACHINE_TYPE\n", /--format=json$/],
    ["kubectl's error", `error: token ${SECRET} has expired\n`, /error message/],
    ["the API's error", '{"kind":"Status","metadata":{},"code":403}', /error message/],
    ["a kubeconfig", `apiVersion: v1\nkind: Config\nusers:\n- token: ${SECRET}\n`, /--kubeconfig/],
    ["other kinds", `apiVersion: v1\nkind: Secret\nmetadata:\n  name: ${SECRET}\n`, /holds no nodes, pods/],
    ["an empty list", "apiVersion: v1\nitems: []\nkind: List\nmetadata: {}\n", /holds no nodes, pods/],
    ["prose", `my password is ${SECRET}\n`, /holds neither/],
    ["a long log", `{"level": "${"x".repeat(1000)}"}\n`.repeat(2_000) + JSON_TEXT, /holds neither/],
    ["a program", Buffer.from([0x7f, 0x45, 0x4c, 0x46, 0, 0, 0]), /is not text/],
    ["a zip file", Buffer.from("504b030400", "hex"), /packed with zip/],
    ["one bad object", `{"kind": "Pod", "password": ${SECRET}}`, /malformed object at line 1/],
    ["JSON without a colon", `{"items" ${SECRET}}`, /not valid JSON at line 1/],
    ["half a gzip file", gzipSync(YAML).subarray(0, 900), /cut off in the middle of its gzip/],
    ["damaged gzip", gzipSync(YAML).fill(0xff, 12, 40), /damaged gzip/],
    ["gzip upon gzip", [1, 2, 3, 4, 5].reduce((data) => gzipSync(data), YAML), /more than 4 times/],
    ["a cut list before a whole one", YAML.slice(0, YAML.indexOf("kind: List")) + YAML, /cut off at line 8\d\d/],
    ["a list without its start", YAML.slice(YAML.indexOf("- apiVersion: storage")), /cut off above line 1/],
    ["UTF-16 without a mark", Buffer.from(YAML, "utf16le"), /is not text/],
    ["an object cut before its metadata", "apiVersion: v1\nkind: Node\nmetadata:\n", /cut off/],
    ["a node cut before its status", yaml.dump(yaml.load(YAML).items[0]).split("status:")[0], /cut off/],
    ["half a cloud's listing", sample("aws-describe-volumes.json").slice(0, 5_000), /cut off.*cloud's CLI/],
    ["a huge JSON object", `{"items": [{"a": "${HUGE}"}]}`, /more than 16 MiB at line 1/],
    ["a huge YAML object", inList(`a: ${HUGE}`), /more than 16 MiB at line 3/],
    ["an object of endless members", `{${'"a": 1,'.repeat(100_000)}}`, /more than 16 MiB/],
    ["deep JSON", `{"items": [\n${"[".repeat(100_000)}`, /more than 100 levels deep at line 2/],
    ["deep YAML", inList(`a: ${"[".repeat(100_000)}`), /more than 100 levels deep at line 3/],
    ["aliases that multiply", inList(`l0: &l0 ha\n${laughs}`), /aliases at line 3/],
    ["an alias of itself", inList("a: &a [*a]"), /aliases at line 3/],
    ["a newer format", '{"apiVersion": "mooring/v2", "kind": "Dump", "items": []}', /newer mooring/],
  ].map(([name, content, cause]) => ({ name, content, cause })),
)("$name gets one line with the cause and a next step", async ({ content, cause }) => {
  const error = await read(content).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ReadError);
  expect(error.message).toMatch(cause);
  expect(error.message).toMatch(/^\S+file-0 .+; .+$/);
  expect(error.message).not.toContain(SECRET);
});

test("a missing path and a folder without dumps are named", async () => {
  await expect(readPaths("no/such.yaml")).rejects.toThrow("no/such.yaml does not exist; check the path");
  await expect(readPaths(folderOf({ "a.txt": "hello" }))).rejects.toThrow(/has no dump in it/);
});

test("a bad file is refused beside a good one, but an empty list is not", async () => {
  await expect(read(YAML, "")).rejects.toThrow(/file-1 is empty/);
  const { warnings } = await read(YAML, "apiVersion: v1\nitems: []\nkind: List\nmetadata: {}\n");
  expect(warnings).toEqual([expect.stringContaining("file-1 holds no nodes")]);
});

test.each([
  ["YAML", YAML, YAML.indexOf("kind: List") + 9],
  ["JSON", JSON_TEXT, JSON_TEXT.length - 1],
])("a %s list is refused wherever it is cut", async (_name, text, last) => {
  const cuts = fc.tuple(fc.integer({ min: 30, max: last }), fc.boolean());
  const property = fc.asyncProperty(cuts, async ([length, atLineEnd]) => {
    const cut = text.slice(0, atLineEnd ? text.lastIndexOf("\n", length - 1) + 1 : length);
    await expect(read(cut)).rejects.toThrow(/is cut off/);
  });
  await fc.assert(property, { seed: 1, numRuns: 80, examples: [[[last, false]], [[last, true]]] });
});

test.each([
  ["YAML", YAML],
  ["JSON", JSON_TEXT],
])("damage to %s gives a result or a refusal, and never a crash", async (_name, text) => {
  const noise = fc.string({ unit: fc.constantFrom(...'{}[]"\\:,-#&*|\n \t\0a'), maxLength: 4 });
  const property = fc.asyncProperty(fc.nat(text.length), fc.nat(60), noise, async (at, dropped, added) => {
    const outcome = await read(text.slice(0, at) + added + text.slice(at + dropped)).catch((error) => error);
    if (outcome instanceof Error) expect(outcome).toBeInstanceOf(ReadError);
    else expect(Object.keys(outcome.objects).length).toBeGreaterThan(0);
  });
  await fc.assert(property, { seed: 1, numRuns: 80 });
});
