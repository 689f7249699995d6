import { describe, expect, test } from "vitest";
import { attaching, edit, event, HEALTHY, record, unscheduled, waiter } from "../../../test/support/doctor/objects.ts";
import { diagnosed } from "../../../test/support/doctor/run.ts";
import { SCENES } from "../../../test/support/doctor/scenes.ts";
import { claim, holder, node, pod, pv } from "../../../test/support/objects.ts";
import { SNAPSHOT_RESOURCES } from "../../snapshot/sink.ts";

const CONFLICT = 'Multi-Attach error for volume "data" Volume is already exclusively attached to one node';
const NAMESPACE_ONLY = ["nodes", "csinodes", "csidrivers", "persistentvolumes", "volumeattachments", "leases"];
const told = async (objects, setting) =>
  (await diagnosed(objects, setting)).report.findings.map(({ code, suspected }) => code + (suspected ? "?" : ""));

test("whichever kinds are unread, a healthy cluster has no finding", async () => {
  const bound = edit(pv(), { status: { phase: "Bound" } });
  for (let mask = 0; mask < 2 ** SNAPSHOT_RESOURCES.length; mask++) {
    const without = SNAPSHOT_RESOURCES.filter((_, bit) => mask & (1 << bit));
    expect(await told([...HEALTHY, bound], { without }), without.join()).toEqual([]);
  }
});

describe("an unread kind is not an absent one", () => {
  test.each([
    ["nodes", "node-gone"],
    ["persistentvolumes", "volume-gone"],
    ["volumeattachments", "stale-node-status"],
    ["pods", "stuck-unmount"],
    ["pods", "dangling-attachment"],
  ])("without %s, nothing is %s, and the verdict is not healthy", async (kind, code) => {
    for (const [name, objects] of Object.entries(SCENES[code].failing)) {
      if (name === "the detach fails") continue;
      const { report } = await diagnosed(objects, { without: [kind] });
      expect(
        report.findings.map((finding) => finding.code),
        name,
      ).not.toContain(code);
      expect(report.verdict, name).not.toBe("healthy");
      expect(report.unchecked.join(), name).toContain(kind);
    }
  });

  test("without CSINodes no driver is missing, and a waiting pod is not called healthy", async () => {
    const { report } = await diagnosed([...HEALTHY, waiter("node-a")], { without: ["csinodes"] });
    expect(report).toMatchObject({ verdict: "unknown", findings: [] });
    expect(report.unchecked[0]).toContain("csinodes");
  });

  test("without CSIDrivers, a driver that leaves no trace is taken not to attach", async () => {
    expect(await told([waiter("node-b")], { without: ["csidrivers"] })).toEqual([]);
  });

  test("a volume whose namespace was not read is neither stuck nor healthy", async () => {
    const { report } = await diagnosed([holder(), record("node-a")], { namespaces: ["shop"] });
    expect(report).toMatchObject({ verdict: "unknown", findings: [] });
    expect(report.unchecked[0]).toContain("only in shop");
  });

  test("a namespace that the input lacks is not healthy", async () => {
    const { report } = await diagnosed(HEALTHY, { namespaces: ["default"], namespace: "shop" });
    expect(report.verdict).toBe("unknown");
  });
});

describe("what was read still counts", () => {
  test("an error needs no Nodes, and a deleted node needs no pods", async () => {
    expect(await told(attaching("RequestLimitExceeded"), { without: ["nodes"] })).toEqual(["throttled"]);
    expect(await told([record("node-a")], { without: ["pods"] })).toEqual(["node-gone"]);
  });

  test("without Nodes a conflict is only suspected, since the holder may be dead", async () => {
    expect(await told([...HEALTHY, waiter("node-b")], { without: ["nodes"] })).toEqual(["multi-attach?"]);
  });

  test("a bound PV stands for its claim", async () => {
    const objects = [...HEALTHY, waiter("node-b"), edit(pv(), { status: { phase: "Bound" } })];
    expect(await told(objects, { without: ["persistentvolumeclaims"] })).toEqual(["multi-attach"]);
  });

  test("with one namespace's rights, events and the scheduler's message give suspicions", async () => {
    const setting = { without: NAMESPACE_ONLY };
    const failed = event("db-on-node-b", "FailedAttachVolume", CONFLICT);
    expect(await told([waiter("node-b"), failed], setting)).toEqual(["multi-attach?"]);
    const noZone = unscheduled("0/3 nodes are available: 3 node(s) had volume node affinity conflict.");
    expect(await told([noZone], setting)).toEqual(["zone-mismatch?"]);
    const attached = event("db-on-node-b", "SuccessfulAttachVolume", 'succeeded for volume "data"');
    expect(await told([waiter("node-b"), failed, attached], setting)).toEqual([]);
  });

  test("a namespace narrows the findings to its volumes", async () => {
    const objects = [record("node-a"), waiter("node-b")];
    expect(await told(objects, { namespace: "default" })).toEqual(["node-gone"]);
    expect(await told(objects, { namespace: "shop" })).toEqual([]);
  });

  test("an ignored volume is still diagnosed", async () => {
    const ignored = record("node-a", { annotations: { "mooring/ignore": "true" } });
    const { report } = await diagnosed([node("node-a"), ignored]);
    expect(report.findings).toMatchObject([{ code: "dangling-attachment" }]);
    expect(report.findings[0].evidence.join()).toContain("mooring/ignore");
  });

  test("a kubelet that attaches for itself is left out", async () => {
    const unmanaged = edit(node("node-a"), { metadata: { annotations: null } });
    expect(await told([unmanaged, pod("node-a"), claim()])).toEqual([]);
  });
});
