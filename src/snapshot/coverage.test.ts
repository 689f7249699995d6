import yaml from "js-yaml";
import { describe, expect, test } from "vitest";
import { read, scopes } from "../../test/support/dumps/rig.ts";

const object = (kind, key, metadata = {}, rest = {}) => {
  const [name, namespace] = key.split("/").reverse();
  return { apiVersion: "v1", kind, metadata: { name, ...(namespace && { namespace }), ...metadata }, ...rest };
};
const pod = (key, metadata, rest) => object("Pod", key, metadata, rest);
const claim = (key) => object("PersistentVolumeClaim", key);
const node = (name, metadata, rest) => object("Node", name, metadata, rest);
const list = (...items) => JSON.stringify({ apiVersion: "v1", items, kind: "List" }, null, 2);
const typed = (kind, ...items) => JSON.stringify({ items, kind: `${kind}List`, metadata: {} });

test.each([
  ["a kind that is missing is unknown", [list(node("a")), list()], { nodes: "all" }],
  ["an empty typed list is known", [typed("Node"), typed("Pod")], { nodes: "all", pods: "all" }],
  ["but not beside lists of namespaces", [typed("Pod"), typed("Pod", pod("a/p"))], { pods: ["a"] }],
  [
    "each kind is known where it was listed",
    [list(pod("a/p")), list(claim("a/c"), claim("b/c"))],
    { persistentvolumeclaims: ["a", "b"], pods: ["a"] },
  ],
  [
    "a list across namespaces covers all that the dump shows",
    [list(pod("a/p"), pod("b/p")), list(claim("c/c"))],
    { persistentvolumeclaims: ["c"], pods: ["a", "b", "c"] },
  ],
  ["one object says nothing of others", [JSON.stringify(node("a")), list(pod("a/p"))], { pods: ["a"] }],
  ["the list's kind places items of no shape", [typed("Node", { metadata: { name: "a" } })], { nodes: "all" }],
])("%s", async (_name, files, expected) => {
  expect(scopes(await read(...files))).toEqual(expected);
});

describe("of two versions the newer wins in either order", () => {
  test.each([
    ["by number, not by text", { resourceVersion: "99" }, { resourceVersion: "100" }],
    ["for a name that was used again", { resourceVersion: "5", uid: "b" }, { resourceVersion: "6", uid: "a" }],
    [
      "by time, lacking versions",
      { creationTimestamp: "2026-01-01T00:00:00Z" },
      { creationTimestamp: "2026-01-02T00:00:00Z" },
    ],
  ])("%s", async (_name, older, newer) => {
    const files = [list(node("a", older)), list(node("a", newer))];
    for (const order of [files, files.toReversed()]) {
      expect((await read(...order)).objects["nodes a"].metadata).toEqual({ name: "a", ...newer });
    }
  });
});

test.each([
  ["a pod's deletion counts from when it was asked for", { deletionGracePeriodSeconds: 3600 }, "2026-01-01T01:00:00Z"],
  ["or not at all", {}, "2026-01-01T00:00:00Z"],
])("%s", async (_name, grace, expected) => {
  const times = { creationTimestamp: "2026-01-01T00:00:00Z", deletionTimestamp: "2026-01-01T02:00:00Z" };
  expect((await read(list(pod("a/p", { ...times, ...grace })))).newestMs).toBe(Date.parse(expected));
});

test("only the leases of nodes are passed on", async () => {
  const lease = (key) => ({ ...object("Lease", key), apiVersion: "coordination.k8s.io/v1" });
  const result = await read(list(lease("kube-node-lease/a"), lease("kube-system/a")));
  expect(Object.keys(result.objects)).toEqual(["leases kube-node-lease/a"]);
  expect(scopes(result)).toEqual({ leases: ["kube-node-lease"] });
});

describe("a malformed object is skipped, and what it may have been is no longer known to be absent", () => {
  const items = [node("a"), node("b", { uid: "HERE" }), pod("x/p"), pod("y/p", { uid: "THERE" }), pod("y/q")];
  const asJson = list(...items);
  const asYaml = yaml.dump(JSON.parse(asJson), { noArrayIndent: true });
  test.each([
    ["a lost quote in JSON", asJson.replace('"HERE"', '"HERE'), {}],
    ["a redaction in JSON", asJson.replace('"THERE"', "***"), {}],
    ["bad YAML", asYaml.replace("HERE", "[a: b: c"), {}],
    ["a wrapped line", asYaml.replace("name: b", "name: b\nc"), {}],
    ["a warning between items", asYaml.replace("HERE", "HERE\nW1225 throttled"), {}],
    ["a misspelt kind", list(...items.with(1, object("Nodes", "b"))), {}],
    ["null", list(...items.with(1, null)), {}],
    ["a spec of the wrong type", list(...items.with(1, node("b", {}, { spec: 7 }))), { pods: ["x", "y"] }],
    [
      "a condition without quotes",
      asYaml.replace("HERE", "a\n  status: {conditions: [status: True]}"),
      { pods: ["x", "y"] },
    ],
    [
      "a name with a space",
      asJson.replace('"p",\n        "namespace": "y"', '"p p", "namespace": "y"'),
      { nodes: "all", pods: ["x"] },
    ],
    ["a namespace that cannot be real", asJson.replace('"y"', '"Y "'), { nodes: "all" }],
  ])("%s", async (_name, content, expected) => {
    const result = await read(content);
    expect(Object.keys(result.objects)).toHaveLength(4);
    expect(scopes(result)).toEqual(expected);
    expect(result.warnings).toEqual([expect.stringMatching(/file-0: the object at line \d+ is malformed/)]);
  });

  test("but a typed list shows what it was, and other kinds and paths with spaces are no damage", async () => {
    const volumesInUse = ["kubernetes.io/vsphere-volume/[data store] a/b.vmdk"];
    const others = list(node("a", {}, { status: { volumesInUse } }), object("Service", "x/s"));
    expect(scopes(await read(others, typed("Pod", pod("x/p"), 7), typed("Service", 7)))).toEqual({ nodes: "all" });
  });

  test("and the warning has its line", async () => {
    expect((await read(asJson.replace('"HERE"', "?"))).warnings[0]).toContain("line 11 ");
    expect((await read(asYaml.replace("HERE", "["))).warnings[0]).toContain("line 7 ");
  });
});
