import { readdirSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { placeOf } from "./layout.ts";
import { aliasesOf, parseMountinfo } from "./mountinfo.ts";
import { containerIn, deviceNumber } from "./processes.ts";

const SAMPLES = new URL("../../../test/samples/node/", import.meta.url);
const sample = (name) => parseMountinfo(readFileSync(new URL(name, SAMPLES), "utf8"));

test.each(readdirSync(SAMPLES).filter((name) => name.endsWith(".mountinfo")))("%s is read whole", (name) => {
  const mounts = sample(name);
  expect(mounts).toHaveLength(readFileSync(new URL(name, SAMPLES), "utf8").trim().split("\n").length);
  expect(mounts[0]).toEqual({
    device: "254:0",
    root: "/",
    isDeleted: false,
    path: "/",
    type: "ext4",
    source: "/dev/vda",
  });
});

test.each([
  ["healthy", ["/var/lib/kubelet"]],
  ["root-bind", ["/var/lib/kubelet", "/data/kubelet"]],
  ["root-bind-other-disk", ["/var/lib/kubelet", "/data/kubelet"]],
])("in %s the kubelet's root appears at %j", (name, paths) => {
  expect(aliasesOf(sample(`${name}.mountinfo`), "/var/lib/kubelet")).toEqual(paths);
});

test("any path survives the kernel's escapes, whatever optional fields follow", () => {
  const escaped = (text) => text.replace(/[ \t\n\\]/g, (one) => `\\${one.charCodeAt(0).toString(8).padStart(3, "0")}`);
  const unit = fc.constantFrom(" ", "\t", "\n", "\\", "040", "-", " - ", "é", "a", "/b", "\r");
  const path = fc.string({ unit }).map((rest) => `/${rest}`);
  const tags = fc.subarray(["shared:1", "master:2", "unbindable"]);
  const property = fc.property(
    path,
    path,
    fc.oneof(path, fc.constantFrom("", "-")),
    tags,
    fc.boolean(),
    (root, at, source, more, isDeleted) => {
      const line = [
        31,
        22,
        "8:16",
        escaped(root) + (isDeleted ? "//deleted" : ""),
        escaped(at),
        "rw",
        ...more,
        "-",
        "xfs",
        escaped(source),
        "rw",
      ];
      expect(parseMountinfo(`${line.join(" ")}\n`)).toEqual([
        { device: "8:16", root, isDeleted, path: at, type: "xfs", source },
      ]);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a line that is cut short is refused, not skipped", () => {
  expect(() => parseMountinfo("31 22 8:16 / /mnt rw shared:1\n")).toThrow("not a line of mountinfo");
});

const CSI = "plugins/kubernetes.io/csi";
test.each([
  [`${CSI}/a.b/12ab/globalmount`, "staging", `${CSI}/a.b/12ab`],
  [`${CSI}/a.b/12ab/globalmount/0001-ceph`, "staging", `${CSI}/a.b/12ab`],
  [`${CSI}/pv/data/globalmount`, "staging", `${CSI}/pv/data`],
  ["pods/u/volumes/kubernetes.io~csi/data/mount", "pod", "pods/u/volumes/kubernetes.io~csi/data"],
  ["pods/u/volume-subpaths/data/app/0", "subpath", "pods/u/volumes/kubernetes.io~csi/data"],
  [`${CSI}/volumeDevices/publish/data/u`, "pod", `${CSI}/volumeDevices/data/data`],
  [`${CSI}/volumeDevices/data/dev/u`, "pod", `${CSI}/volumeDevices/data/data`],
  ["pods/u/volumes/kubernetes.io~secret/data", undefined, undefined],
])("%s is %s", (path, kind, home) => {
  const place = placeOf(`/host/var/lib/kubelet/${path}`);
  expect([place?.kind, place?.home]).toEqual([kind, home]);
});

test("a process's pod and container are read from either cgroup driver's names", () => {
  const [podUid, containerId] = ["49f26183-ff3f-4363-8ac3-49c07fd59669", "ab".repeat(32)];
  expect(containerIn(`0::/kubepods/besteffort/pod${podUid}/${containerId}`)).toEqual({ podUid, containerId });
  const slice = `0::/kubepods.slice/kubepods-pod${podUid.replaceAll("-", "_")}.slice/cri-containerd-${containerId}.scope`;
  expect(containerIn(slice)).toEqual({ podUid, containerId });
  expect(containerIn("0::/system.slice/sshd.service")).toEqual({});
});

test("device numbers above 255 are taken apart as the kernel packs them", () => {
  expect([0xfe10n, 0x110_301n].map(deviceNumber)).toEqual(["254:16", "259:257"]);
});
