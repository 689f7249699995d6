// What Kubernetes' own controller leaves: attachments that record no machine, entries that it has copied into a later
// Node of the same name, and detaches that it forced. In each case a machine may still write.

import { describe, expect, test } from "vitest";
import { failure } from "../../../test/support/api.ts";
import {
  attachment,
  csiNode,
  holder,
  minutesAgo,
  node,
  nodeLease,
  pod,
  pv,
  REGISTERED_AGAIN,
  uniqueName,
} from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import { INITIAL_STATE } from "../../core/attachment/state.ts";
import { machineKeyOf } from "../../core/evidence/power.ts";

const younger = (options = {}) => holder({ metadata: REGISTERED_AGAIN, machine: "second", inUse: [], ...options });
const OTHER_ID = csiNode("node-a", "i-second");
const NO_ID = csiNode("node-a", "id", "another.example.com");

const DRIVERS = {
  "another node ID": (rig) => rig.put(OTHER_ID),
  "no node ID": (rig) => rig.put(NO_ID),
  "no CSINode": (rig) => rig.remove(OTHER_ID),
};
const PODS = {
  "no pod": [],
  "a pod that waits": [pod("node-a", { state: "starting" })],
  "a pod that the old machine started": [pod("node-a")],
};
const NEXT = {
  "nothing changes": [],
  "its driver registers": [(rig) => rig.put(OTHER_ID)],
  "it is deleted": [(rig) => rig.remove(younger())],
  "it is tainted and deleted": [
    (rig) => rig.put(younger({ ready: false, taint: "nodeshutdown" })),
    (rig) => rig.remove(younger()),
  ],
};

describe.each(Object.entries(DRIVERS))("a younger Node with %s", (_ids, giveIds) => {
  describe.each(Object.entries(PODS))("and %s", (_pods, pods) => {
    test.each(Object.entries(NEXT))("frees nothing when %s", async (_next, changes) => {
      const rig = new TestProcess([attachment("node-a", { byStock: true }), younger(), ...pods], ["i-node-a"]);
      giveIds(rig);
      const running = rig.start();
      for (const change of changes) {
        await rig.clock.advance(30_000);
        change(rig);
      }
      await rig.clock.advance(30_000);
      rig.remove(pod("node-a"));
      rig.put(pod("node-b", { state: "starting" }));
      await rig.clock.advance(120_000);
      expect(rig.calls).toEqual([]);
      expect(running.findings()).not.toEqual([]);
    });
  });
});

describe("a started pod that is older than its Node, whose volume was attached under another ID and never reported", () => {
  test("keeps the disk, since it may have it mounted", async () => {
    const again = node("node-a", { metadata: REGISTERED_AGAIN, inUse: [uniqueName()] });
    const rig = new TestProcess([again, pod("node-a")], ["i-node-a"]);
    const { attach } = rig;
    rig.attach = (request, options) => {
      rig.put(csiNode("node-a", "i-new-format"));
      return attach(request, options);
    };
    rig.start();
    await rig.clock.advance(60_000);
    expect(rig.calls).toEqual(["attach i-node-a"]);
  });

  test("gets no entry, since its status may be an earlier machine's", async () => {
    const again = holder({ attached: [], metadata: { creationTimestamp: REGISTERED_AGAIN.creationTimestamp } });
    const rig = new TestProcess([attachment("node-a", { nodeId: "i-old" }), again, pod("node-a")], ["i-old"]);
    const running = rig.start();
    await rig.clock.advance(120_000);
    expect(rig.server.store.get("nodes", "node-a").status.volumesAttached).toEqual([]);
    expect(running.findings()).toMatchObject([{ code: "node-replaced" }]);
  });
});

const WAITING = pod("node-b", { state: "starting" });
const inherited = (options = {}) => attachment("node-a", { byStock: true, ...options });
const moves = (rig) => {
  rig.remove(pod("node-a"));
  rig.put(WAITING);
};
const unlists = (rig) => rig.server.change("nodes", "node-a", { status: { volumesInUse: [] } }, "kubelet");
const deletes = (rig) =>
  void rig.transport().request({ verb: "delete", resource: "volumeattachments", name: inherited().key });
const iscsi = pv({ source: { iscsi: { targetPortal: "10.0.0.1:3260", iqn: "iqn.x", lun: 0 } } });

const restartsKubelet = (rig) => {
  const mark = rig.server.store.get("nodes", "node-a").metadata.annotations["mooring/kubelet"];
  rig.put(node("node-a", { annotations: { "mooring/kubelet": mark } }));
};

/** Plays the changes a minute apart, and expects the disk to stay, with a finding. */
async function expectKept(objects, changes = [], { holders = ["i-node-a"], ...wiring } = {}) {
  const rig = new TestProcess(objects, holders);
  const running = rig.start(wiring);
  for (const change of changes) {
    await rig.clock.advance(60_000);
    change(rig);
  }
  await rig.clock.advance(180_000);
  expect(rig.calls.filter((call) => call.startsWith("detach"))).toEqual([]);
  expect(rig.server.store.get("nodes", "node-b").status.volumesAttached).toEqual([]);
  expect(running.findings()).not.toEqual([]);
}

describe("a younger Node's list frees nothing", () => {
  test("where the node ID is its name", () =>
    expectKept([inherited({ nodeId: "node-a" }), csiNode("node-a", "node-a"), younger(), WAITING]));

  test("where no node ID was saved", () =>
    expectKept([inherited({ unclaimed: true }), younger({ ready: false }), WAITING], [], { driver: "unpublishing" }));

  test.for([[[]], [[pod("node-a")]]])("on the same machine, whose kubelet started without the entry", ([pods]) => {
    const { body, ...rest } = csiNode("node-a");
    const ownerReferences = [{ kind: "Node", name: "node-a", uid: REGISTERED_AGAIN.uid }];
    const ownId = { ...rest, body: { ...body, metadata: { ...body.metadata, ownerReferences } } };
    return expectKept([inherited(), ownId, younger(), ...pods], [moves]);
  });
});

test("a disk that is listed under a younger Node's new ID has not left", () =>
  expectKept([inherited(), holder({ metadata: REGISTERED_AGAIN }), OTHER_ID, WAITING], [], {
    driver: "listing",
    holders: ["i-second"],
  }));

test.for([
  ["running", []],
  ["crashing", [uniqueName()]],
])("a %s pod's status does not make a machine that took the Node over the old one", ([state, inUse]) => {
  const repostsEmpty = (rig) => rig.put(holder({ machine: "second", inUse: [] }));
  return expectKept(
    [inherited(), holder({ machine: "second", inUse }), OTHER_ID, pod("node-a", { state })],
    [moves, repostsEmpty],
  );
});

describe.for(["starting", "crashing"])(
  "with a %s pod, the Node's machine is only assumed to have the disk",
  (state) => {
    const registers = (rig) => rig.put(OTHER_ID);

    test("so a new node ID shows that it may have taken the Node over", () =>
      expectKept([inherited(), holder({ machine: "second" }), pod("node-a", { state })], [moves, registers, unlists]));

    test("and a later takeover is seen before any node ID changes", () => {
      const takesOver = (rig) => rig.put(holder({ machine: "second" }));
      return expectKept([inherited(), holder(), pod("node-a", { state })], [takesOver, moves, unlists]);
    });

    test("but the pod keeps it under a new node ID, even with the timer", async () => {
      const rig = new TestProcess([inherited(), holder(), pod("node-a", { state })], ["i-node-a"]);
      rig.start({ forceDetachAfterMs: 60_000 });
      await rig.clock.advance(30_000);
      registers(rig);
      await rig.clock.advance(180_000);
      expect(rig.calls).toEqual([]);
    });

    test("and the Node's last lists under a new node ID free nothing", () =>
      expectKept(
        [inherited(), holder({ machine: "second" }), pod("node-a", { state })],
        [registers, unlists, (rig) => rig.remove(holder()), moves],
      ));

    test("until the pod runs, after which its driver may change IDs", async () => {
      const rig = new TestProcess([inherited(), holder(), pod("node-a", { state })], ["i-node-a"]);
      rig.start();
      for (const change of [() => {}, () => rig.put(pod("node-a")), registers, moves, unlists]) {
        change(rig);
        await rig.clock.advance(30_000);
      }
      expect(rig.calls).toEqual(["detach i-node-a", "attach i-node-b"]);
    });
  },
);

describe.for([{}, { deletedMinutesAgo: 5, detachError: "timeout" }])("a detach that was forced (%o)", (progress) => {
  const begun = [inherited(progress), holder({ ready: false, attached: [] })];

  test("is not completed by the Node's deletion", () =>
    expectKept([...begun, WAITING], [(rig) => rig.remove(holder())]));

  test("is not completed by a kubelet that has forgotten the mount", () =>
    expectKept([...begun, WAITING], [restartsKubelet]));

  test("is not completed for a pod that returns", () => expectKept([...begun, pod("node-a", { state: "starting" })]));
});

test("an attachment that was never confirmed stays while the agent reports the mount", () => {
  const annotations = { "mooring/mounts": JSON.stringify({ version: 1, mounted: [uniqueName()] }) };
  return expectKept([inherited({ attached: false }), holder({ attached: [], annotations }), WAITING]);
});

describe("where a detach cuts nobody off, no second node is told of the volume", () => {
  const ISCSI = "kubernetes.io/iscsi/10.0.0.1:3260:iqn.x:0";

  test("once a pod has left a Node that is younger than it", () => {
    const again = (inUse) => node("node-a", { metadata: REGISTERED_AGAIN, attached: [ISCSI], inUse });
    return expectKept([iscsi, again([ISCSI]), pod("node-a")], [moves, unlists]);
  });

  test("but a pod that only waited for its Node to join moves as usual", async () => {
    const { body, ...rest } = pod("node-a");
    const admitted = { ...rest, body: { ...body, status: { ...body.status, startTime: minutesAgo(0) } } };
    const joined = node("node-a", { metadata: REGISTERED_AGAIN, attached: [ISCSI], inUse: [ISCSI] });
    const rig = new TestProcess([iscsi, joined, admitted]);
    rig.start();
    await rig.clock.advance(60_000);
    moves(rig);
    rig.server.change("nodes", "node-a", { status: { volumesInUse: [] } }, "kubelet");
    await rig.clock.advance(5_000);
    expect(rig.server.store.get("nodes", "node-b").status.volumesAttached).toMatchObject([{ name: ISCSI }]);
  });

  test("while a started pod's Node has gone", () => expectKept([iscsi, pod("node-a"), WAITING]));

  test.for([{ annotations: { "mooring/ignore": "true" } }, { metadata: { annotations: {} } }])(
    "while a Node that is not ours to manage lists it (%o)",
    (options) => expectKept([iscsi, node("node-a", { inUse: [ISCSI], ...options }), pod("node-a"), WAITING]),
  );

  test("if its attach was begun before the first node came back", () => {
    const disk = { driver: "rbd.csi.ceph.com", handle: "image" };
    const begun = [attachment("node-b", { disk, byStock: true }), csiNode("node-b", "i-node-b", disk.driver)];
    const back = node("node-a", { inUse: [uniqueName(disk)] });
    return expectKept([pv({ disk }), ...begun, back, WAITING], [], { driver: "none" });
  });
});

test.for([pod("node-a"), pod("node-a", { state: "starting" })])(
  "no attach overtakes a detach that may still land",
  async (wanting) => {
    const begun = inherited({ deletedMinutesAgo: 5, detachError: "rpc error: code = DeadlineExceeded desc = timeout" });
    const rig = new TestProcess([begun, holder({ ready: false, attached: [] }), wanting], ["i-node-a"]);
    const running = rig.start();
    await rig.clock.advance(180_000);
    expect(rig.calls).toEqual([]);
    expect(running.findings()).not.toEqual([]);
  },
);

test("a volume with which a pod has started on the younger Node stays, and later moves, though the node ID is its name", async () => {
  const { body, ...rest } = pod("node-a");
  const { creationTimestamp } = REGISTERED_AGAIN;
  const started = { ...rest, body: { ...body, metadata: { ...body.metadata, creationTimestamp } } };
  const given = [inherited({ nodeId: "node-a" }), csiNode("node-a", "node-a"), younger({ inUse: [uniqueName()] })];
  const rig = new TestProcess([...given, started], ["node-a"]);
  rig.start();
  await rig.clock.advance(60_000);
  expect(rig.calls).toEqual([]);
  moves(rig);
  rig.server.change("nodes", "node-a", { status: { volumesInUse: [] } }, "kubelet");
  await rig.clock.advance(5_000);
  expect(rig.calls).toEqual(["detach node-a", "attach i-node-b"]);
});

test("an attach that never succeeded leaves a dead node that still lists the volume", async () => {
  const failed = inherited({ attached: false, attachError: "rpc error: code = InvalidArgument desc = no" });
  const rig = new TestProcess([failed, holder({ ready: false, attached: [] }), WAITING]);
  rig.start();
  await rig.clock.advance(60_000);
  expect([...rig.holders]).toEqual(["i-node-b"]);
});

test.for(["ReadWriteOnce", "ReadWriteMany"])(
  "a hold's own record does not end it on a younger Node (%s)",
  async (mode) => {
    const given = inherited({ nodeId: "node-a" });
    const rig = new TestProcess(
      [pv({ modes: [mode] }), given, csiNode("node-a", "node-a"), younger({ ready: false })],
      ["node-a"],
    );
    // A guard whose test of the policies gets no answer goes on holding.
    rig.intercept = (request) => (JSON.stringify(request).includes("dryRun") ? failure(500) : undefined);
    rig.start({ mode: "guard", repairs: ["hold"], cloud: true, driver: "none" });
    await rig.clock.advance(30_000);
    // Kubernetes withdraws the entry just before it tries to detach.
    rig.server.change("nodes", "node-a", { status: { volumesAttached: [] } }, "kube-controller-manager");
    await rig.clock.advance(10_000);
    expect(rig.server.store.get("volumeattachments", given.key).metadata.labels).toHaveProperty(["mooring/hold"]);
    expect(rig.count("patch", "volumeattachments")).toBeLessThan(5);
  },
);

test("an attachment with no entry is not taken for misaddressed while its machine is only assumed", async () => {
  const taken = holder({ machine: "second", attached: [] });
  const rig = new TestProcess([inherited(), taken, NO_ID, pod("node-a", { state: "starting" })], ["i-node-a"]);
  const running = rig.start();
  await rig.clock.advance(30_000);
  rig.put(OTHER_ID);
  await rig.clock.advance(120_000);
  expect(rig.calls).toEqual([]);
  expect(running.findings()).toMatchObject([{ code: "node-replaced" }]);
});

test("a machine that takes a Node over frees no orphan of the old one, however late its plugin registers", async () => {
  const rig = new TestProcess([node("node-a")], ["i-node-a"]);
  rig.start({ driver: "listing", freeOrphans: true });
  await rig.clock.advance(10_000);
  rig.put(node("node-a", { machine: "second" }));
  await rig.clock.advance(300_000);
  expect(rig.calls).toEqual([]);
});

test("a CSINode left by an earlier Node does not make the present one speak for an orphan's machine", async () => {
  const annotations = { "mooring/orphan": "true", "mooring/offered": "true", "mooring/volume-handle": "vol-1" };
  const given = { byStock: true, nodeId: "i-node-a", attached: false, deletedMinutesAgo: 1, annotations };
  const { body, ...rest } = csiNode("node-a");
  const ownerReferences = [{ kind: "Node", name: "node-a", uid: "uid-node-a" }];
  const left = { ...rest, body: { ...body, metadata: { ...body.metadata, ownerReferences } } };
  const successor = node("node-a", { machine: "second", metadata: REGISTERED_AGAIN });
  const rig = new TestProcess([attachment("orphan-i-node-a", given), successor, left, WAITING], ["i-node-a"]);
  rig.start({ cloud: true, freeOrphans: true });
  for (let beat = 0; beat < 30; beat++) {
    rig.put(nodeLease("node-a", minutesAgo(-beat / 6)));
    await rig.clock.advance(10_000);
  }
  expect(rig.calls).toEqual([]);
});

describe("an assumed machine's list frees nothing unless its driver gives it the saved node ID", () => {
  const waits = pod("node-a", { state: "starting" });

  test("while its plugin restarts", () =>
    expectKept([inherited(), holder({ machine: "second", inUse: [] }), OTHER_ID, WAITING], [(rig) => rig.put(NO_ID)]));

  test("after a person has deleted the VolumeAttachment", () => {
    return expectKept(
      [inherited(), holder({ machine: "second", attached: [] }), NO_ID, waits],
      [(rig) => rig.put(OTHER_ID), deletes, unlists],
    );
  });

  test("but does once the plugin is back under that ID", async () => {
    const rig = new TestProcess([inherited(), holder({ inUse: [] }), NO_ID, WAITING], ["i-node-a"]);
    const running = rig.start();
    await rig.clock.advance(180_000);
    expect(running.findings()).toMatchObject([{ code: "driver-missing" }]);
    rig.put(csiNode("node-a"));
    await rig.clock.advance(5_000);
    expect(rig.calls).toEqual(["detach i-node-a", "attach i-node-b"]);
  });

  test("if it was a guard's hold that recorded it", async () => {
    const rig = new TestProcess([inherited(), holder({ machine: "second", ready: false }), waits], ["i-node-a"]);
    rig.intercept = (request) => (JSON.stringify(request).includes("dryRun") ? failure(500) : undefined);
    const guard = rig.start({ mode: "guard", repairs: ["hold"], cloud: true, driver: "none" });
    await rig.clock.advance(60_000);
    guard.stop();
    rig.intercept = () => undefined;
    const running = rig.start();
    const conditions = [{ type: "Ready", status: "True", lastTransitionTime: minutesAgo(-2) }];
    const returns = () => rig.server.change("nodes", "node-a", { status: { conditions } }, "kubelet");
    for (const change of [() => {}, returns, () => rig.put(OTHER_ID), moves, unlists]) {
      change(rig);
      await rig.clock.advance(60_000);
    }
    expect(rig.calls).toEqual([]);
    expect(running.findings()).toMatchObject([{ code: "node-replaced" }]);
  });

  test("and its finding promises no detach", async () => {
    const rig = new TestProcess([inherited(), holder(), pod("node-a", { state: "crashing" })], ["i-node-a"]);
    const running = rig.start();
    await rig.clock.advance(30_000);
    rig.put(OTHER_ID);
    await rig.clock.advance(180_000);
    expect(running.findings()).toMatchObject([
      { code: "node-replaced", remedy: expect.stringContaining("node-is-off") },
    ]);
  });
});

test("a pod on a Node that was taken over does not adopt the old machine's orphan, however long it waits", async () => {
  const rig = new TestProcess([node("node-a")], ["i-node-a"]);
  const running = rig.start({ driver: "listing" });
  await rig.clock.advance(10_000);
  rig.put(node("node-a", { machine: "second" }));
  rig.put(pod("node-a", { state: "starting" }));
  await rig.clock.advance(300_000);
  expect(rig.calls).toEqual([]);
  expect(running.findings()).toMatchObject([{ code: "orphaned-attachment" }]);
});

test.for([{ annotations: { "mooring/ignore": "true" } }, { metadata: { annotations: {} } }])(
  "an entry on a Node that is not ours to manage keeps no deleted PersistentVolume (%o)",
  async (options) => {
    const deleted = pv({ metadata: { deletionTimestamp: minutesAgo(1), deletionGracePeriodSeconds: 0 } });
    const rig = new TestProcess([deleted, holder({ inUse: [], ...options })]);
    rig.start();
    await rig.clock.advance(60_000);
    expect(rig.server.store.all("persistentvolumes")).toEqual([]);
  },
);

describe("a Node that registers after its predecessor went unrecorded gets no volume that the old machine may write", () => {
  const CEPH = { driver: "rbd.csi.ceph.com", handle: "image" };
  const saysOff = (rig) => {
    const { name } = rig.server.store.all("volumeattachments")[0].metadata;
    rig.server.change(
      "volumeattachments",
      name,
      { metadata: { annotations: { "mooring/node-is-off": "true" } } },
      "me",
    );
  };
  const dropsHolder = (rig) =>
    rig.server.change("persistentvolumes", "data", { metadata: { annotations: { "mooring/holder": null } } }, "me");
  const ceph = [
    pv({ disk: CEPH }),
    attachment("node-a", { disk: CEPH, byStock: true, nodeId: "node-a" }),
    csiNode("node-a", "node-a", CEPH.driver),
  ];

  test.for([
    ["a driver that does not publish", [inherited({ unclaimed: true })], "unpublishing", saysOff],
    ["Ceph", ceph, "none", saysOff],
    ["iSCSI", [iscsi], undefined, dropsHolder],
  ])("with %s, until an operator has said that it is off", async ([, objects, driver, vouches]) => {
    const rig = new TestProcess([...objects, pod("node-a")]);
    rig.remove(holder());
    const running = rig.start(driver && { driver });
    await rig.clock.advance(10_000);
    rig.put(younger({ attached: [] }));
    await rig.clock.advance(120_000);
    const entries = () => rig.server.store.get("nodes", "node-a").status.volumesAttached;
    expect(entries()).toEqual([]);
    expect(running.findings()).toMatchObject([
      { code: "node-replaced", summary: expect.stringContaining("may now be") },
    ]);
    vouches(rig);
    await rig.clock.advance(60_000);
    expect(running.findings().map(({ code }) => code)).not.toContain("node-replaced");
  });
});

describe("a machine that is only assumed, or unknown", () => {
  const GUARD = { mode: "guard", driver: "none" };

  test("keeps its disk under a guard when it returns with another node ID", async () => {
    const rig = new TestProcess([inherited(), holder({ ready: false }), WAITING], ["i-node-a"]);
    rig.intercept = (request) => (JSON.stringify(request).includes("dryRun") ? failure(500) : undefined);
    rig.start({ ...GUARD, cloud: true });
    const conditions = [{ type: "Ready", status: "True", lastTransitionTime: minutesAgo(-2) }];
    const posts = (status) => () => rig.server.change("nodes", "node-a", { status }, "kubelet");
    const empties = posts({ volumesInUse: [], volumesAttached: [] });
    for (const change of [posts({ conditions }), () => rig.put(OTHER_ID), empties]) {
      await rig.clock.advance(60_000);
      change();
    }
    await rig.clock.advance(300_000);
    expect(rig.calls).toEqual([]);
  });

  test("is still read by a fence agent while its driver gives no node ID, so that a hold stays", () => {
    const facts = {
      nodeName: "node-a",
      volume: { driver: "disk.example.com" },
      attachment: { nodeId: "i-node-a", record: { assumed: true, machine: { nodeUid: "uid" } } },
      nodeView: { node: { uid: "uid", machine: { nodeUid: "uid" } } },
    };
    expect(machineKeyOf(facts, INITIAL_STATE, { machineKey: ({ nodeName }) => nodeName })).toBe("node-a");
  });

  test("keeps its disk with no node ID when a person deletes the VolumeAttachment", () => {
    const taken = holder({ machine: "second", attached: [] });
    return expectKept([inherited(), taken, NO_ID, pod("node-a", { state: "starting" })], [deletes]);
  });

  test("may be the present Node's, whose mount an operator's word for the old one does not end", () => {
    const given = inherited({ unclaimed: true, annotations: { "mooring/node-is-off": "true" } });
    const again = holder({ metadata: REGISTERED_AGAIN, attached: [] });
    return expectKept([given, again, WAITING], [], { driver: "unpublishing" });
  });

  test("is not a later Node's that has no systemUUID", async () => {
    const bare = node("node-a", { metadata: REGISTERED_AGAIN });
    bare.body.status.nodeInfo = {};
    const rig = new TestProcess([inherited({ unclaimed: true }), bare, pod("node-a")]);
    rig.start({ driver: "unpublishing" });
    await rig.clock.advance(60_000);
    expect(rig.server.store.get("nodes", "node-a").status.volumesAttached).toEqual([]);
  });
});

test("a taint on the present Node does not release an unknown machine's volume", async () => {
  const given = [inherited({ unclaimed: true }), younger({ attached: [], inUse: [uniqueName()] }), WAITING];
  const rig = new TestProcess([...given, nodeLease("node-a", minutesAgo(0))]);
  rig.start({ driver: "unpublishing" });
  await rig.clock.advance(60_000);
  const taints = [{ key: "node.kubernetes.io/out-of-service", value: "nodeshutdown", effect: "NoExecute" }];
  rig.server.change("nodes", "node-a", { spec: { taints } }, "me");
  await rig.clock.advance(120_000);
  expect(rig.server.store.get("nodes", "node-b").status.volumesAttached).toEqual([]);
});

test("an assumed machine stays in doubt when the CSINode that gave it another ID is removed", () => {
  const objects = [inherited(), holder({ machine: "second" }), pod("node-a", { state: "starting" })];
  const moves = (rig) => {
    rig.remove(pod("node-a"));
    rig.put(WAITING);
  };
  const empties = (rig) => rig.server.change("nodes", "node-a", { status: { volumesInUse: [] } }, "kubelet");
  return expectKept(objects, [(rig) => rig.put(OTHER_ID), (rig) => rig.remove(OTHER_ID), moves, empties]);
});

test("a pod that an earlier machine started does not excuse another attacher's attach from the listing", async () => {
  const rig = new TestProcess(
    [younger({ attached: [], inUse: [uniqueName()] }), OTHER_ID, pod("node-a")],
    ["i-node-a"],
  );
  rig.start({ driver: "none", cloud: true });
  await rig.clock.advance(120_000);
  expect(rig.server.store.all("volumeattachments")).toEqual([]);
});

describe("a mount from before its Node, with another attacher", () => {
  const itsNode = node("node-a", { metadata: REGISTERED_AGAIN, inUse: [uniqueName()] });
  const { key } = attachment("node-a");

  async function attached(wiring, metadata = {}) {
    const rig = new TestProcess([itsNode, pod("node-a", { state: "crashing" })]);
    const running = rig.start({ driver: "none", ...wiring });
    await rig.clock.advance(5_000);
    const made = rig.server.store.get("volumeattachments", key);
    const annotations = { ...made.metadata.annotations, ...metadata.annotations };
    const answered = { ...made, metadata: { ...made.metadata, ...metadata, annotations }, status: { attached: true } };
    rig.server.store.put("volumeattachments", answered, "attacher");
    await rig.clock.advance(5_000);
    return { rig, running };
  }

  test("is failed over by the next leader after its Node is deleted, although no node ID was saved", async () => {
    const { rig, running } = await attached({ cloud: true });
    rig.remove(itsNode);
    await rig.clock.advance(5_000);
    rig.remove(csiNode("node-a"));
    rig.remove(pod("node-a"));
    rig.put(WAITING);
    await Promise.all([running.stop(), rig.clock.advance(20_000)]);
    rig.start({ driver: "none", cloud: true });
    await rig.clock.advance(30_000);
    expect(rig.server.store.get("volumeattachments", key)).toBeDefined();
    rig.power.set("i-node-a", "terminated");
    await rig.clock.advance(600_000);
    expect(rig.server.store.get("volumeattachments", key)).toBeUndefined();
  });

  test("is not taken by the timer from a Ready node whose node ID is all that has changed", async () => {
    const claimed = {
      annotations: { "csi.alpha.kubernetes.io/node-id": "i-node-a" },
      finalizers: ["external-attacher/ebs-csi-aws-com"],
    };
    const { rig } = await attached({ forceDetachAfterMs: 360_000 }, claimed);
    rig.put(csiNode("node-a", "i-new-format"));
    await rig.clock.advance(5_000);
    rig.remove(pod("node-a"));
    rig.put(WAITING);
    rig.server.change("nodes", "node-a", { status: { volumesInUse: [] } }, "kubelet");
    await rig.clock.advance(900_000);
    expect(rig.server.store.get("volumeattachments", key).metadata.deletionTimestamp).toBeUndefined();
  });
});

test.each([
  ["is unready", []],
  ["was unready when it was deleted", [(rig) => rig.remove(holder())]],
])("an assumed machine's list does not count if its Node %s", (_state, changes) => {
  const objects = [inherited(), holder({ machine: "second", ready: false, inUse: [] }), pod("node-a")];
  const moves = (rig) => {
    rig.remove(pod("node-a"));
    rig.put(WAITING);
  };
  return expectKept(objects, [...changes, moves]);
});

describe("an assumed machine's kubelet must be seen to renew its Lease", () => {
  const unlisted = () => [inherited(), holder({ inUse: [] }), nodeLease("node-a"), WAITING];
  const lists = (rig, volumesInUse) => rig.server.change("nodes", "node-a", { status: { volumesInUse } }, "kubelet");

  async function renew(rig, times) {
    for (let done = 0; done < times; done++) {
      await rig.clock.advance(10_000);
      rig.put(nodeLease("node-a", new Date(rig.clock.wallMs()).toISOString()));
    }
  }

  function started(objects, wiring = {}) {
    const rig = new TestProcess(objects, ["i-node-a"]);
    return { rig, running: rig.start(wiring) };
  }

  test.for([false, true])("which takes a few reads, and then frees the volume (provider: %s)", async (cloud) => {
    const { rig } = started(unlisted(), { cloud });
    await renew(rig, 1);
    expect(rig.calls).toEqual([]);
    await rig.clock.advance(5_000);
    expect(rig.calls).toContain("detach i-node-a");
    expect(
      rig.requests.filter(({ verb, name, resource }) => [verb, resource, name].join() === "get,leases,node-a").length,
    ).toBeLessThan(5);
  });

  test.each([
    ["its Lease", [nodeLease("node-a")], false],
    ["its Lease and its Node", [nodeLease("node-a"), holder()], true],
  ])("even after the deletion of %s", (_what, objects, cloud) =>
    expectKept(unlisted(), [(rig) => rig.remove(...objects)], { cloud }),
  );

  test("also where its Node is deleted before the machine can be recorded", async () => {
    const rig = new TestProcess(unlisted(), ["i-node-a"]);
    rig.intercept = ({ verb, resource }) =>
      verb === "patch" && resource === "volumeattachments" ? failure(429) : undefined;
    rig.start();
    await rig.clock.advance(2_000);
    rig.remove(holder());
    await rig.clock.advance(1_000);
    rig.intercept = () => undefined;
    await rig.clock.advance(180_000);
    expect(rig.calls).toEqual([]);
  });

  test("and a finding says so", async () => {
    const { rig, running } = started(unlisted());
    await rig.clock.advance(120_000);
    expect(running.findings()).toMatchObject([{ code: "node-alive", summary: expect.stringContaining("Lease") }]);
  });

  test("which is looked for while a pod wants the volume, so that a later move is not held up", async () => {
    const { rig } = started([inherited(), holder(), nodeLease("node-a"), pod("node-a", { state: "crashing" })]);
    await renew(rig, 6);
    rig.remove(pod("node-a"));
    lists(rig, []);
    await rig.clock.advance(1_000);
    expect(rig.calls).toContain("detach i-node-a");
  });

  test("also where the Lease has been deleted and made again", async () => {
    const { rig } = started(unlisted());
    await rig.clock.advance(5_000);
    rig.remove(nodeLease("node-a"));
    await rig.clock.advance(15_000);
    await renew(rig, 4);
    expect(rig.calls).toContain("detach i-node-a");
  });

  test("and reads of it that fail do not let a restart of that kubelet go unseen", async () => {
    const { rig, running } = started([
      inherited(),
      holder(),
      nodeLease("node-a"),
      pod("node-a", { state: "crashing" }),
    ]);
    rig.intercept = ({ namespace }) => (namespace === "kube-node-lease" ? failure(500) : undefined);
    await renew(rig, 6);
    rig.remove(pod("node-a"));
    rig.put(WAITING);
    await renew(rig, 1);
    const annotations = { "volumes.kubernetes.io/controller-managed-attach-detach": "true" };
    rig.server.change("nodes", "node-a", { metadata: { annotations }, status: { volumesInUse: [] } }, "kubelet");
    await renew(rig, 2);
    rig.intercept = () => undefined;
    await renew(rig, 30);
    expect(rig.calls).toEqual([]);
    expect(running.findings()).toMatchObject([{ code: "forgotten-mount" }]);
  });

  test("and no more, where a pod's status trails its unmount", async () => {
    const { rig } = started([...unlisted(), pod("node-a", { deleting: true })]);
    await rig.clock.advance(1_000);
    rig.remove(pod("node-a"));
    await renew(rig, 3);
    expect(rig.calls).toContain("detach i-node-a");
  });
});

test("a guard does not fail another driver's volume over by a later machine that gives the same node ID", async () => {
  const disk = { driver: "san.example.com", handle: "vol-1" };
  const listed = [uniqueName(disk)];
  const first = holder({ machine: "first", attached: listed, inUse: listed, ready: false });
  const second = (options) => node("node-a", { metadata: REGISTERED_AGAIN, machine: "second", ...options });
  const idOf = (uid) => {
    const ids = csiNode("node-a", "host-7", disk.driver);
    ids.body.metadata.ownerReferences = [{ kind: "Node", name: "node-a", uid }];
    return ids;
  };
  const held = inherited({ disk, nodeId: "host-7" });
  const rig = new TestProcess([pv({ disk }), held, pod("node-a"), first, idOf("uid-node-a")], ["host-7"]);
  rig.start({ mode: "guard", driver: "none", cloud: true });
  for (const change of [
    () => rig.remove(first),
    () => rig.put(second(), idOf(REGISTERED_AGAIN.uid)),
    () => rig.put(second({ ready: false })),
    () => rig.power.set("i-second", "stopped"),
    () => rig.remove(pod("node-a")),
    () => rig.put(WAITING),
  ]) {
    await rig.clock.advance(30_000);
    change();
  }
  await rig.clock.advance(120_000);
  expect(rig.server.store.get("volumeattachments", held.key).metadata.deletionTimestamp).toBeUndefined();
});

test("a record that cannot be written does not keep the kubelet from being marked", async () => {
  const rig = new TestProcess([inherited(), holder(), pod("node-a")], ["i-node-a"]);
  rig.intercept = ({ verb, resource }) =>
    verb === "patch" && resource === "volumeattachments" ? failure(403) : undefined;
  rig.start();
  await rig.clock.advance(60_000);
  expect(rig.server.store.get("nodes", "node-a").metadata.annotations).toHaveProperty(["mooring/kubelet"]);
});
