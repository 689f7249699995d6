// Verdicts that need no cluster: on dumps, from the library, and when the output cannot be written.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { mooring } from "../dumps/mooring.ts";
import { scratchDirectory } from "../lab/processes.ts";
import { projectFile } from "../lab/programs.ts";

const DRIVER = "nfs.csi.k8s.io";
const object = (kind, name, rest, namespace) => ({
  apiVersion: kind.startsWith("CSI") ? "storage.k8s.io/v1" : "v1",
  kind,
  metadata: { name, namespace, uid: name, creationTimestamp: "2026-03-01T00:00:00Z" },
  ...rest,
});
const list = (items, kind = "List") => JSON.stringify({ apiVersion: "v1", kind, items });
const NODE = object("Node", "a", { status: { conditions: [{ type: "Ready", status: "True" }] } });
const pod = (phase, volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }]) =>
  object("Pod", "db", { spec: { nodeName: "a", volumes }, status: { phase } }, "shop");
const storage = (attachRequired) => [
  object("PersistentVolumeClaim", "data", { spec: { volumeName: "pv" }, status: { phase: "Bound" } }, "shop"),
  object("PersistentVolume", "pv", {
    spec: { csi: { driver: DRIVER, volumeHandle: "x" }, claimRef: { namespace: "shop", name: "data", uid: "data" } },
    status: { phase: "Bound" },
  }),
  object("CSINode", "a", { spec: { drivers: [{ name: DRIVER, nodeID: "a" }] } }),
  object("CSIDriver", DRIVER, { spec: { attachRequired } }),
];

test.each([
  ["a pod whose claim it lacks", [NODE, pod("Running")], undefined, "unknown"],
  ["pods alone", [pod("Running", [])], undefined, "unknown"],
  ["no volume at all", [NODE, pod("Running", [])], undefined, "healthy"],
  ["a running pod that needs no attachment", [NODE, pod("Running"), ...storage(false)], undefined, "healthy"],
  ["a waiting pod that needs no attachment", [NODE, pod("Pending"), ...storage(false)], undefined, "healthy"],
  ["a pod that needs an attachment, and none", [NODE, pod("Pending"), ...storage(true)], undefined, "unknown"],
  ["another namespace than the one asked for", [NODE, pod("Running"), ...storage(false)], "shpo", "unknown"],
])("of a dump with %s, the command and the library agree", async (_name, objects, namespace, verdict) => {
  const { status, stdout } = mooring(
    ["doctor", "-f", "-", "-o", "json", ...(namespace ? ["-n", namespace] : [])],
    list(objects),
  );
  const { diagnose } = await import(projectFile("dist/lib/index.js"));
  expect([status, JSON.parse(stdout).verdict, diagnose(objects, { namespace }).verdict]).toEqual([
    verdict === "healthy" ? 0 : 2,
    verdict,
    verdict,
  ]);
});

test("kubectl cluster-info dump has no volumes, and a complete input has no mistyped namespace", async () => {
  const clusterInfo = [
    list([NODE], "NodeList"),
    list([], "ReplicationControllerList"),
    list([pod("Running")], "PodList"),
  ];
  expect.soft(mooring(["doctor", "-f", "-"], clusterInfo.join("\n"))).toMatchObject({
    status: 2,
    stdout: expect.stringContaining("persistentvolumes"),
  });
  const { diagnose } = await import(projectFile("dist/lib/index.js"));
  expect(diagnose([NODE, pod("Running", [])], { complete: true, namespace: "shpo" })).toMatchObject({
    verdict: "unknown",
    unchecked: [expect.stringContaining("nothing to check there")],
  });
});

const SAMPLE = projectFile("test/samples/cluster-dump.yaml");
const shell = (script, ...args) =>
  spawnSync("/bin/sh", ["-c", script, "sh", process.execPath, projectFile("dist/mooring.js"), ...args], {
    env: {},
    encoding: "utf8",
  });

test.skipIf(!existsSync("/dev/full")).each([
  [["doctor", "-f", SAMPLE], 2],
  [["explain", "node/worker-1", "-f", SAMPLE], 2],
  [["dump", "-f", SAMPLE], 2],
  [["repair", "--help"], 2],
  [["drain", "--help"], 1],
])("%j on a full disk exits %i", (args, status) => {
  expect(shell('"$@" > /dev/full', ...args)).toMatchObject({ status, stderr: expect.stringContaining("ENOSPC") });
});

test("a report of which only the start fits is a failure too", ({ onTestFinished }) => {
  const scratch = scratchDirectory();
  onTestFinished(scratch.remove);
  expect(shell(`ulimit -f 1; "$@" > ${scratch.path}/report`, "doctor", "-f", SAMPLE, "-o", "html")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("EFBIG"),
  });
});
