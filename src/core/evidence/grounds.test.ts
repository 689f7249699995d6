import { describe, expect, test } from "vitest";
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
  START_MS,
  uniqueName,
} from "../../../test/support/objects.ts";
import { play, readings } from "../../../test/support/scene.ts";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const attached = attachment("node-a");
const dead = holder({ ready: false });
const releasedOn = (ground) => [`withdraw node-a (${ground})`, `delete node-a (${ground})`];

/** Every scene has the timer, so that one in which nothing happens also shows that the timer does not apply. */
function scenes(title, rows) {
  const timed = (scene) => ({ ...scene, policy: { forceDetachAfterMs: 6 * MINUTE, ...scene.policy } });
  describe(title, () => test.each(rows)("%s", (_name, scene, steps) => expect(play(timed(scene))).toEqual(steps)));
}

scenes("Unmounted", [
  [
    "the entry is withdrawn before the deletion",
    { objects: [attached, holder({ inUse: [] })] },
    releasedOn("unmounted"),
  ],
  [
    "a finished pod wants nothing",
    { objects: [attached, holder({ inUse: [] }), pod("node-a", { state: "succeeded" })] },
    releasedOn("unmounted"),
  ],
  [
    "nor does a deleted pod whose containers have stopped",
    { objects: [attached, holder({ inUse: [] }), pod("node-a", { state: "stopped", deleting: true })] },
    releasedOn("unmounted"),
  ],
  [
    "a deleted Node's final state counts",
    { objects: [attached], deleted: [holder({ inUse: [] })] },
    ["delete node-a (unmounted)"],
  ],
  ["not while a Ready node lists it in use", { objects: [attached, holder()], afterMs: HOUR }, []],
  [
    "not while a pod wants it",
    { objects: [attached, holder({ inUse: [] }), pod("node-a", { state: "starting" })] },
    [],
  ],
  [
    "not while a deleted pod still runs",
    { objects: [attached, holder({ inUse: [] }), pod("node-a", { deleting: true })] },
    [],
  ],
  [
    "not because a pod's claim and PV were removed by force",
    {
      objects: [attachment("node-a", { pvName: "gone" }), holder({ inUse: [] }), pod("node-a", { claimName: "gone" })],
    },
    [],
  ],
  ["not when the final state lists it in use", { objects: [attached], deleted: [holder()] }, []],
  ["not when a Node is merely absent", { objects: [attached] }, []],
  [
    "not by the final state of another machine",
    { objects: [attached], deleted: [node("node-a", { machine: "new", metadata: REGISTERED_AGAIN })] },
    [],
  ],
  [
    "not by a kubelet that has registered again and is not yet ready",
    { objects: [attached, node("node-a", { ready: false, metadata: REGISTERED_AGAIN })] },
    [],
  ],
]);

const unconfirmed = attachment("node-a", { attached: false });

scenes("Never offered", [
  [
    "it does not wait for a kubelet, which lists what it only hopes for",
    { objects: [unconfirmed, holder({ attached: [] })] },
    ["delete node-a (never-offered)"],
  ],
  [
    "it is cancelled while wanted, when the Node is gone",
    { objects: [unconfirmed, pod("node-a", { state: "starting" })] },
    ["delete node-a (never-offered)"],
  ],
  ["not when the status says attached", { objects: [attached, holder({ attached: [] })] }, []],
  [
    "not when it was reported once",
    {
      objects: [
        attachment("node-a", { attached: false, annotations: { "mooring/offered": "true" } }),
        holder({ attached: [] }),
      ],
    },
    [],
  ],
  ["not by our own withdrawal of an unconfirmed entry", { objects: [unconfirmed, holder()] }, ["withdraw node-a"]],
]);

const off = { objects: [attached, dead], power: "stopped" };

scenes("Machine off", [
  ["stopped", off, releasedOn("machine-off")],
  ["terminated", { ...off, power: "terminated" }, releasedOn("machine-off")],
  ["before the Node turns unready", { ...off, objects: [attached, holder()] }, releasedOn("machine-off")],
  ["with the Node deleted", { ...off, objects: [attached] }, ["delete node-a (machine-off)"]],
  [
    "not found, and the disk's own record shows that it has left",
    { ...off, power: "not-found", states: { "node-a": { readings: readings("detached", 5_000) } } },
    releasedOn("machine-off"),
  ],
  ...["running", "suspended", "unknown", "not-found"].map((power) => [
    `not ${power}, however long that lasts`,
    { ...off, power, afterMs: HOUR },
    [],
  ]),
  [
    "not when neither machine nor disk is found",
    { ...off, power: "not-found", states: { "node-a": { readings: readings("unlisted", MINUTE) } } },
    [],
  ],
  ["not on an old reading", { ...off, powerAgeMs: 10_000 }, []],
  ["not on a reading from before the cluster's clock stepped back", { ...off, powerAgeMs: -MINUTE }, []],
  ["not while the kubelet renews its Lease", { ...off, silentMs: 9_000 }, []],
  [
    "not on a fence agent's word about the machine that took the name",
    { ...off, byFenceAgent: true, objects: [attached, node("node-a", { machine: "new", metadata: REGISTERED_AGAIN })] },
    [],
  ],
]);

const seen = (found, others = {}) => ({ "node-a": { readings: found, ...others } });

scenes("Already free", [
  [
    "two readings seconds apart",
    { objects: [attached, dead], states: seen(readings("detached", 5_000)) },
    releasedOn("already-free"),
  ],
  [
    "five minutes of them while a live kubelet lists it",
    { objects: [attached, holder()], states: seen(readings("detached", 5 * MINUTE)) },
    releasedOn("already-free"),
  ],
  ["not less", { objects: [attached, holder()], states: seen(readings("detached", 5 * MINUTE - 1)) }, []],
  ["not one reading", { objects: [attached, dead], states: seen(readings("detached", 0)) }, []],
  ["not listings that leave it out", { objects: [attached, dead], states: seen(readings("unlisted", HOUR)) }, []],
  [
    "not while an attach may land, which is seen to its end first",
    { objects: [attached, dead], states: seen(readings("detached", MINUTE), { phase: { name: "attaching" } }) },
    ["settle-attach i-node-a"],
  ],
]);

const vouched = attachment("node-a", { annotations: { "mooring/node-is-off": "true" } });

scenes("Operator's word", [
  ["no taint on a Ready node with no Lease to say more", { objects: [attached, holder({ taint: "by-hand" })] }, []],
  [
    "no taint on a node whose Lease was just renewed",
    { objects: [attached, holder({ taint: "by-hand", ready: false }), nodeLease("node-a")], silentMs: 1_000 },
    [],
  ],
  [
    "a taint on a silent node, even one that still says Ready",
    { objects: [attached, holder({ taint: "by-hand" }), nodeLease("node-a")] },
    releasedOn("operators-word"),
  ],
  [
    "a taint in the final state",
    { objects: [attached], deleted: [holder({ taint: "by-hand", ready: false })] },
    ["delete node-a (operators-word)"],
  ],
  ["not if that Node was Ready to its end", { objects: [attached], deleted: [holder({ taint: "by-hand" })] }, []],
  ["the mark on the attachment", { objects: [vouched, dead] }, releasedOn("operators-word")],
  ["not the mark, once the node is back", { objects: [vouched, holder()] }, []],
  ["not our own taint", { objects: [attached, holder({ ready: false, taint: "mooring" })] }, []],
  ["not while a pod there wants it", { objects: [attached, holder({ taint: "by-hand" }), pod("node-a")] }, []],
  [
    "not a taint on the machine that took the name",
    { objects: [attached, node("node-a", { machine: "new", metadata: REGISTERED_AGAIN, taint: "by-hand" })] },
    [],
  ],
]);

const waitingSince = (waitReason) =>
  attachment("node-a", { annotations: { "mooring/waiting-since": `${minutesAgo(7)} ${waitReason}` } });
const cameAndWent = { objects: [waitingSince("node-gone")], deleted: [holder({ metadata: REGISTERED_AGAIN })] };
const ceph = { driver: "rook-ceph.rbd.csi.ceph.com", handle: "image" };
const ISCSI = "kubernetes.io/iscsi/10.0.0.1:3260:iqn.2026-01.test:0";
const iscsi = pv({ source: { iscsi: { targetPortal: "10.0.0.1:3260", iqn: "iqn.2026-01.test", lun: 0 } } });
const listing = (name, options) => holder({ attached: [name], inUse: [name], ...options });

scenes("Timer", [
  ["six minutes unready", { objects: [attached, dead], afterMs: 6 * MINUTE }, releasedOn("timer")],
  ["six minutes deleted", { objects: [attached], afterMs: 6 * MINUTE }, ["delete node-a (timer)"]],
  ["counted from when it became unwanted", { objects: [attached, dead], afterMs: 6 * MINUTE - 1 }, []],
  [
    "time served before a restart counts",
    { objects: [waitingSince(`uid-node-a/${minutesAgo(60)}`), dead] },
    releasedOn("timer"),
  ],
  ["time served in an earlier outage does not", { objects: [waitingSince(`uid-node-a/${minutesAgo(90)}`), dead] }, []],
  ["nor from before a Node that has come and gone", cameAndWent, []],
  ["which starts it again", { ...cameAndWent, afterMs: 6 * MINUTE }, ["delete node-a (timer)"]],
  [
    "unless that Node was another machine's",
    { ...cameAndWent, deleted: [holder({ metadata: REGISTERED_AGAIN, machine: "second" })] },
    ["delete node-a (timer)"],
  ],
  ["never for a Ready node", { objects: [waitingSince(`uid-node-a/${minutesAgo(60)}`), holder()], afterMs: HOUR }, []],
  ["never while wanted", { objects: [attached, dead, pod("node-a", { deleting: true })], afterMs: HOUR }, []],
  [
    "never when switched off",
    { objects: [attached, dead], policy: { forceDetachAfterMs: Number.POSITIVE_INFINITY }, afterMs: HOUR },
    [],
  ],
  [
    "never for a driver that the operator lists",
    { objects: [attached, dead], policy: { neverForceDetachDrivers: ["ebs.csi.aws.com"] }, afterMs: HOUR },
    [],
  ],
  ["never under a guard", { objects: [attached, dead], policy: { mode: "guard" }, afterMs: HOUR }, []],
  [
    "never for Ceph RBD",
    {
      objects: [
        pv({ disk: ceph }),
        attachment("node-a", { disk: ceph }),
        csiNode("node-a", "i-node-a", ceph.driver),
        listing(uniqueName(ceph), { ready: false }),
      ],
      afterMs: HOUR,
    },
    [],
  ],
  ["never for iSCSI", { objects: [listing(ISCSI, { ready: false })], afterMs: HOUR }, []],
  [
    "never where no call was made that a detach could undo",
    { objects: [attachment("node-a", { unclaimed: true }), dead], external: true, afterMs: HOUR },
    [],
  ],
]);

scenes("iSCSI, which has no VolumeAttachment", [
  [
    "the holder is recorded before the entry",
    { objects: [iscsi, pod("node-b", { state: "starting" })] },
    ["set-holder node-b"],
  ],
  [
    "the entry goes once it is unmounted",
    { objects: [iscsi, listing(ISCSI, { inUse: [] })] },
    ["withdraw node-a (unmounted)"],
  ],
]);

const deleting = attachment("node-a", { deletedMinutesAgo: 1 });
const notFound = (streak) => ({
  "node-a": {
    failure: { call: "detach", code: 5, message: "no such machine", answered: true, streak },
    phase: { name: "settled" },
    retries: { detach: { failures: streak, atMs: START_MS + 2 * HOUR, reason: "" } },
  },
});
const vouchedFor = holder({ attached: [], taint: "by-hand", ready: false });
const neverFound = { "node-a": { ...notFound(1)["node-a"], phase: { name: "never-found" } } };
const refused = (suffix = "", options = {}) =>
  attachment("node-a", {
    deletedMinutesAgo: 1,
    detachError: `rpc error: code = NotFound desc = no such machine${suffix}`,
    ...options,
  });

scenes("a driver's NOT_FOUND", [
  ["alone completes nothing", { objects: [refused(), node("node-a")], states: notFound(1), afterMs: HOUR }, []],
  [
    "nor when repeated for a node that exists",
    { objects: [refused(" (repeated)"), node("node-a")], states: notFound(9), afterMs: HOUR },
    [],
  ],
  [
    "completes it where every attach got the same answer",
    { objects: [refused("", { attached: false }), node("node-a")], states: neverFound },
    ["finish node-a (never-offered)"],
  ],
  ["but not if someone has marked it attached", { objects: [refused(), node("node-a")], states: neverFound }, []],
  ["nor once for a deleted node", { objects: [refused()], states: notFound(1), afterMs: HOUR }, []],
  [
    "completes the detach when repeated for a deleted node whose timer has run",
    { objects: [refused(" (repeated)")], states: notFound(2), afterMs: 6 * MINUTE },
    ["finish node-a (timer)"],
  ],
  [
    "completes it when repeated on an operator's word",
    { objects: [refused(" (repeated)"), vouchedFor], states: notFound(2) },
    ["finish node-a (operators-word)"],
  ],
  ["but not once, as another call may be under way", { objects: [refused(), vouchedFor], states: notFound(1) }, []],
  [
    "also when another attacher has repeated it",
    { objects: [refused(" (repeated)"), vouchedFor], external: true },
    ["finish node-a (operators-word)"],
  ],
  ["but not on that attacher's first", { objects: [refused(), vouchedFor], external: true }, []],
  [
    "unless that has stood for a while",
    { objects: [refused(), vouchedFor], external: true, afterMs: MINUTE / 2 },
    ["finish node-a (operators-word)"],
  ],
  [
    "also when the provider cannot say where the disk is",
    { objects: [refused(" (repeated)"), vouchedFor], external: true, power: "unknown" },
    ["finish node-a (operators-word)"],
  ],
]);

const inherited = [
  attachment("node-a", { attached: false, annotations: { "mooring/offered": "true" } }),
  holder({ attached: [], ready: false }),
];
const listedOff = { readings: readings("detached", MINUTE, { fromCloud: false, stage: "attaching" }) };

scenes("an earlier leader's attach, which a driver's listing would not show", [
  [
    "is repeated first",
    { objects: inherited, states: { "node-a": { ...listedOff, hasWriteBarrier: true } } },
    ["settle-attach i-node-a"],
  ],
  [
    "unless another machine has the disk",
    { objects: inherited, states: { "node-a": { ...listedOff, seenElsewhere: true } } },
    ["delete node-a (already-free)"],
  ],
]);

scenes("a VolumeAttachment under deletion", [
  [
    "is detached from the machine that it names",
    { objects: [deleting, node("node-a")] },
    ["detach i-node-a (unmounted)"],
  ],
  ["is not detached while in use", { objects: [deleting, holder()], afterMs: HOUR }, []],
  [
    "loses its finalizer once the driver says OK",
    { objects: [deleting, node("node-a")], states: { "node-a": { phase: { name: "detach-confirmed" } } } },
    ["finish node-a (unmounted)"],
  ],
]);
