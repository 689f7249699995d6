import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import yaml from "js-yaml";
import { pack } from "tar-stream";
import { describe, expect, test } from "vitest";
import { folderOf, read, readPaths, sample, scopes } from "../../../test/support/dumps/rig.ts";

const YAML = sample("cluster-dump.yaml");
const LIST = yaml.load(YAML);
const ITEMS = LIST.items;
const JSON_TEXT = `${JSON.stringify(LIST, null, 4)}\n`;
const KINDS = [...new Set(ITEMS.map(({ kind }) => kind))];

const ofKind = (kind) => ITEMS.filter((item) => item.kind === kind);
const listOf = (items) => ({ apiVersion: "v1", items, kind: "List", metadata: { resourceVersion: "" } });
const bare = (items) => items.map(({ kind, apiVersion, ...rest }) => rest);
const rawList = (kind) => ({ kind: `${kind}List`, apiVersion: ofKind(kind)[0].apiVersion, items: bare(ofKind(kind)) });
const asYaml = (value, options = {}) => yaml.dump(value, { noArrayIndent: true, ...options });
const pretty = (value) => JSON.stringify(value, null, 2);
const utf16 = (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le");

function tarOf(files) {
  const archive = pack();
  for (const [name, content] of Object.entries(files)) archive.entry({ name }, content);
  archive.finalize();
  return buffer(archive);
}

test("the sample gives its objects, its coverage and its newest time", async () => {
  const result = await read(YAML);
  expect(Object.keys(result.objects)).toHaveLength(29);
  expect(result.objects["nodes worker-1"]).toEqual(bare(ITEMS)[0]);
  expect(scopes(result)).toEqual({
    ...{ nodes: "all", csinodes: "all", csidrivers: "all", persistentvolumes: "all", volumeattachments: "all" },
    ...{ persistentvolumeclaims: ["default"], pods: ["default"], events: ["default"] },
  });
  expect(new Date(result.newestMs).toISOString()).toBe("2026-12-25T05:37:26.000Z");
  expect(result.warnings).toEqual([]);
});

describe.each([
  ["YAML", YAML],
  ["JSON", JSON_TEXT],
])("%s reads the same", (_, text) => {
  const PREAMBLE = [
    "[me@laptop ~]$ kubectl get nodes,pods -A -o yaml",
    "Warning: v1 ComponentStatus is deprecated in v1.19+",
    'E1225 05:37:26.123456 81 memcache.go:287] "Unhandled Error" err="couldn\'t get: {}"',
    "error: a plugin said: no",
    "note: see this: and that",
    "- a bullet",
    "",
  ].join("\n");
  test.each(
    Object.entries({
      "with CRLF": text.replaceAll("\n", "\r\n"),
      "with a byte-order mark": `\ufeff${text}`,
      "in UTF-16": utf16(text),
      "in big-endian UTF-16": utf16(text).swap16(),
      gzipped: gzipSync(text),
      "in gzipped UTF-16": gzipSync(utf16(text)),
      "without a last line break": text.trimEnd(),
      "between prompts": `${PREAMBLE}${text}me@laptop:~$ `,
      "before a warning": `${text}Warning: this came last\n`,
      "in a Markdown fence": `Here it is:\n\n\`\`\`yaml\n${text}\`\`\`\n  Thanks\n`,
      "indented by a paste": text.replace(/^/gm, "    "),
      "with a web page's non-breaking spaces": text.replace(/^ +|(?<=^\w+:) /gm, (run) => "\u00a0".repeat(run.length)),
      "twice over": `\ufeff${text}\ufeff${text}`,
    }),
  )("%s", async (_name, content) => {
    expect(await read(content)).toEqual(await read(YAML));
  });
});

describe("the same objects read the same", () => {
  const lists = KINDS.map((kind) => listOf(ofKind(kind)));
  test.each(
    Object.entries({
      "as one line of JSON": [JSON.stringify(LIST)],
      "with trailing commas and a comment": [JSON_TEXT.replace(/"\n/g, '", // why\n').replace(/}\n( +)]/g, "},\n$1]")],
      "as an array": [pretty(ITEMS)],
      "as a YAML sequence": [asYaml(ITEMS)],
      "with indented dashes": [yaml.dump(LIST)],
      "in flow style": [`---\n${yaml.dump(LIST, { flowLevel: 1 })}`],
      "with comments and blank lines": [YAML.replaceAll("\n- ", "\n\n# next\n- ").replace("items:", "items: # all\n")],
      "as appended YAML lists": [lists.map((list) => asYaml(list)).join("")],
      "as YAML lists with markers": [lists.map((list) => `---\n${asYaml(list)}...\n`).join("")],
      "as appended JSON lists": [lists.map(pretty).join("")],
      "as YAML and JSON in turn": [lists.map((list, n) => (n % 2 ? `${pretty(list)}\n` : asYaml(list))).join("")],
      "as lists slurped into an array": [pretty(lists)],
      "as a file for each kind": lists.map(pretty),
      "as the API's lists": KINDS.map((kind) => JSON.stringify(rawList(kind))),
      "as the API's lists with sorted keys": KINDS.map((kind) => asYaml(rawList(kind), { sortKeys: true })),
      "from overlapping files": [YAML, pretty(listOf(ofKind("Pod"))), JSON_TEXT],
    }),
  )("%s", async (_name, contents) => {
    expect(await read(...contents)).toEqual(await read(YAML));
  });

  test.each(
    Object.entries({
      "as YAML documents": ITEMS.map((item) => asYaml(item)).join("---\n"),
      "as appended YAML objects": ITEMS.map((item) => asYaml(item)).join(""),
      "as lines of JSON": ITEMS.map((item) => JSON.stringify(item)).join("\n"),
    }),
  )("%s, with a word on what is presumed", async (_name, content) => {
    const warnings = [expect.stringContaining("came one by one")];
    expect(await read(content)).toEqual({ ...(await read(YAML)), warnings });
  });

  test("when items share anchors", async () => {
    const { capacity } = ITEMS[0].status;
    const sharing = ITEMS.map((item) =>
      item.kind === "Node" ? { ...item, status: { ...item.status, capacity } } : item,
    );
    const text = asYaml(listOf(sharing));
    expect(text).toContain("*ref_0");
    expect(await read(text)).toEqual(await read(YAML));
  });
});

describe("folders and bundles", () => {
  const UNRELATED = {
    "notes.txt": "owner: me\nit broke: at noon: twice\n",
    "table.txt": "NAME READY\nweb-0 1/1\n",
    "picture.png": Buffer.from([0x89, 0x50, 0x4e, 0x47, 0, 1, 2, 3]),
    "app.log": '{"level":"info"}\n{"level":',
    "empty.yaml": "",
    "groups.json": '[{"apiVersion": "v1", "kind": "APIGroup", "name": "apps"}]',
    "Chart.json": '{"apiVersion": "v1", "name": "db"}',
    "longhorn.yaml": "apiVersion: longhorn.io/v1beta2\nkind: Node\nmetadata:\n  name: worker-9\n",
    "default/web/logs.txt": asYaml({ ...ITEMS[0], metadata: { name: "quoted-in-a-log" } }),
  };

  test("a folder is searched, and what is no dump is skipped", async () => {
    const folder = folderOf({ ...UNRELATED, "deep/down/dump.txt": gzipSync(YAML) });
    symlinkSync(folder, join(folder, "loop"));
    expect(await readPaths(folder)).toEqual(await read(YAML));
  });

  test("a cut-off dump in a folder is not taken for an unrelated file", async () => {
    const folder = folderOf({ "a.yaml": YAML, "b.json": JSON_TEXT.slice(0, 20_000) });
    await expect(readPaths(folder)).rejects.toThrow(/b\.json is cut off/);
  });

  test.each([
    ["typed lists", (kind, items) => ({ ...rawList(kind), items })],
    ["bare arrays", (_kind, items) => bare(items)],
  ])("a support bundle of %s", async (_name, shape) => {
    const top = `support-bundle-${"2026".repeat(30)}`;
    const file = (kind, items = ofKind(kind)) => pretty(shape(kind, items));
    const files = {
      ...UNRELATED,
      [`${top}/cluster-resources/nodes.json`]: file("Node"),
      [`${top}/cluster-resources/pvs.json`]: file("PersistentVolume"),
      [`${top}/cluster-resources/volumeattachments.json`]: file("VolumeAttachment", []),
      [`${top}/cluster-resources/pods/default.json`]: file("Pod"),
      [`${top}/cluster-resources/pods/idle.json`]: file("Pod", []),
      [`${top}/cluster-resources/pods/logs/default/web/app.log`]: pretty(ofKind("CSINode")),
      [`${top}/cluster-resources/pvcs/default.json`]: file("PersistentVolumeClaim"),
      [`${top}/cluster-resources/events-errors.json`]: '["forbidden"]',
    };
    const unpacked = await readPaths(folderOf(files));
    expect(scopes(unpacked)).toEqual({
      ...{ nodes: "all", persistentvolumes: "all", volumeattachments: "all" },
      ...{ persistentvolumeclaims: ["default"], pods: ["default", "idle"] },
    });
    expect(Object.keys(unpacked.objects)).toHaveLength(15);
    expect(await read(gzipSync(await tarOf(files)))).toEqual(unpacked);
  });

  test("a cut-off archive is refused, wherever the cut", async () => {
    const archive = await tarOf({
      "a.yaml": YAML,
      "noise.bin": Buffer.alloc(3_000_000, `${"noise".repeat(99)}\n`),
      "b.json": JSON_TEXT,
    });
    expect(await read(archive)).toEqual(await read(YAML));
    for (const length of [10_000, 100_000, 2_000_000, archive.length - 10_000]) {
      await expect(read(archive.subarray(0, length)), `${length}`).rejects.toThrow(/is cut off/);
    }
    await expect(read(gzipSync(archive).subarray(0, 4_000))).rejects.toThrow(/is cut off/);
  });

  test("the logs in a cluster-info dump are not data", async () => {
    const log = `==== START logs for container a of pod b/c ====\n${pretty(ofKind("Pod"))}\n{"cut`;
    const text = `${pretty(rawList("Node"))}\n${log}==== END logs for container a of pod b/c ====\n`;
    expect(scopes(await read(text + pretty(rawList("Event"))))).toEqual({ nodes: "all", events: ["default"] });
    await expect(read(`${pretty(rawList("Node"))}\n${log}`)).rejects.toThrow(/cut off in the log/);
  });
});

describe("cloud listings", () => {
  const NAMES = ["aws-describe-instances", "aws-describe-volumes", "gcloud-instances", "gcloud-disks"];
  const texts = NAMES.map((name) => sample(`${name}.json`));
  const [instances, volumes, gceInstances, disks] = texts.map((text) => JSON.parse(text));

  test("give each record under its ID", async () => {
    const { objects, listings, known } = await read(...texts);
    expect(Object.keys(objects)).toHaveLength(23);
    expect(objects["ec2-volumes vol-0b2737f6a6f0fb23c"]).toEqual(volumes.Volumes[0]);
    expect(objects[`gce-disks projects/harbor-demo-4821/regions/europe-west1/disks/${disks[0].name}`]).toEqual(
      disks[0],
    );
    expect([...listings.values()]).toEqual(Array(4).fill({ complete: true }));
    expect(known.size).toBe(0);
  });

  test("read the same as YAML, appended to a dump", async () => {
    const gcloud = [...gceInstances, ...disks].map((record) => `---\n${asYaml(record, { sortKeys: true })}`).join("");
    const text = `${YAML}${asYaml(instances)}${asYaml(volumes)}${gcloud}${YAML}`;
    expect(await read(text)).toEqual(await read(YAML, ...texts));
  });

  test.each([
    ["an empty one is complete", { Volumes: [] }, "ec2-volumes", true],
    ["one with a next page is not", { ...volumes, NextToken: "abc" }, "ec2-volumes", false],
    ["nor one with a record that has no ID", { Volumes: [...volumes.Volumes, { Size: 1 }] }, "ec2-volumes", false],
    [
      "nor one with a broken ID",
      { Volumes: [{ VolumeId: "vol-1", Attachments: [{ InstanceId: "i- 1" }] }, ...volumes.Volumes] },
      "ec2-volumes",
      false,
    ],
    ["nor one with a broken user", [{ ...disks[0], users: ["instances/a b"] }, ...disks.slice(1)], "gce-disks", false],
    ["nor one disk", disks[0], "gce-disks", false],
    ["nor a page of GCE's API", { kind: "compute#diskList", items: disks, nextPageToken: "a" }, "gce-disks", false],
  ])("%s", async (_name, listing, name, complete) => {
    expect([...(await read(pretty(listing))).listings]).toEqual([[name, { complete }]]);
  });

  test("that contradict each other give the later state in either order, and a warning", async () => {
    const later = { ...gceInstances[0], status: "TERMINATED", lastStopTimestamp: "2026-09-01T00:00:00.000-07:00" };
    const result = await read(pretty([later]), pretty([gceInstances[0]]));
    expect(Object.values(result.objects)).toEqual([later]);
    expect(result.warnings).toEqual([expect.stringContaining("contradict")]);
    expect(await read(pretty([gceInstances[0]]), pretty([later]))).toEqual(result);
  });
});
