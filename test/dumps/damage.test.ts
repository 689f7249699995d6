// Damaged and oversized dumps, through the built command.
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import yaml from "js-yaml";
import { describe, expect, test } from "vitest";
import { folderOf, sample } from "../support/dumps/rig.ts";
import { mooring, reportOf } from "./mooring.ts";

const LIST = sample("cluster-dump.yaml");
const { items } = yaml.load(LIST);
const DOCUMENTS = items.map((item) => yaml.dump(item, { noArrayIndent: true })).join("---\n");
const causesOf = ({ findings }) => findings.map(({ code }) => code).sort();
const CAUSES = ["multi-attach", "node-gone", "stuck-unmount"];

/** The only sign that this disk is still mounted on its node. */
const IN_USE = /(- kubernetes.io\/csi\/ebs.csi.aws.com\^vol-1c168)(adb00d208e42)/;

describe.each([
  ["a list", LIST],
  ["separate documents", DOCUMENTS],
])("in %s", (_, text) => {
  test.each(
    Object.entries({
      "a line broken at the left edge": text.replace(IN_USE, "$1\n$2"),
      "a node's last line broken at the left edge": text.replace(/(vol-fe140)(10b4fe833038\n)/, "$1\n$2"),
      "a line broken and indented": text.replace(IN_USE, "$1\n        $2"),
      "a space in a volume's name": text.replace(IN_USE, "$1 $2"),
      "a pod with no namespace": text.replace(/(name: grafana-6d5f-abcde\n) +namespace: default\n/, "$1"),
      "a misspelt kind": text.replace("kind: Node", "kind: Nod"),
      "a kind in capitals": text.replace("kind: Node", "kind: NODE"),
    }),
  )("%s is named with its file and line, and brings no new finding", (_name, content) => {
    expect(content).not.toBe(text);
    const file = join(folderOf({ "dump.yaml": content }), "dump.yaml");
    const { status, stdout, stderr } = mooring(["doctor", "-f", file, "-o", "json"]);
    expect(stdout + stderr).toMatch(/dump\.yaml.* line \d+/);
    expect(status).not.toBe(0);
    expect(CAUSES).toEqual(expect.arrayContaining(stdout === "" ? [] : causesOf(JSON.parse(stdout))));
  });
});

test.each(
  Object.entries({
    "PowerShell's UTF-16": Buffer.from(`\ufeff${LIST.replaceAll("\n", "\r\n")}`, "utf16le"),
    "a prompt and a fence": `\`\`\`\n$ kubectl get nodes,pods -A -o yaml\n${DOCUMENTS}me@laptop:~$ \n\`\`\`\nThanks\n`,
    "comments in JSON": JSON.stringify({ kind: "List", items }, null, 2).replace(/"\n/g, '", // why\n'),
  }),
)("%s is no damage", (_name, content) => {
  expect(causesOf(reportOf(["-f", "-"], content))).toEqual(CAUSES);
});

describe("in 64 MiB of heap", () => {
  const doctor = (content) =>
    mooring(["doctor", "-f", "-"], gzipSync(content, { level: 1 }), { NODE_OPTIONS: "--max-old-space-size=64" });
  const repeated = (count, each) => Array.from({ length: count }, (_, n) => each(n));
  const nodeOf = (n, spec) => `- apiVersion: v1\n  kind: Node\n  metadata: {name: n${n}}\n  spec: ${spec}\n`;
  const inList = (entries) => `apiVersion: v1\nitems:\n${entries.join("")}kind: List\n`;
  const long = "x".repeat(10_000);
  const taints = repeated(100, () => "{key: *long}").join(", ");

  test.each([
    ["each item", repeated(200, (n) => nodeOf(n, `{a: &long ${long}, taints: [${taints}]}`))],
    ["the first item", repeated(200, (n) => nodeOf(n, n === 0 ? `{a: &long ${long}}` : `{taints: [${taints}]}`))],
  ])("aliases of an anchor in %s are refused once they add up", (_name, entries) => {
    const { status, stderr } = doctor(inList(entries));
    expect(stderr).toMatch(/^mooring: standard input has YAML aliases at line \d+ that expand past the limit; .*\n$/);
    expect(status).toBe(2);
  });

  const event = items.at(-1);
  const events = repeated(320, (n) => ({
    ...event,
    metadata: { ...event.metadata, name: `an-event-with-a-long-name-${n}` },
    message: `${event.message} ${".".repeat(250_000)}`,
  }));
  test.each([
    ["YAML", () => inList([...items, ...events].map((item) => `- ${JSON.stringify(item)}\n`))],
    ["JSON", () => JSON.stringify({ kind: "List", items: [...items, ...events] })],
  ])("the names and messages kept from 80 MB of %s do not hold on to the rest", (_name, content) => {
    expect(doctor(content())).toMatchObject({ status: 1, stdout: expect.stringContaining("stuck-unmount") });
  });
});
