import { describe, expect, test } from "vitest";
import {
  attachment,
  claim,
  csiNode,
  holder,
  node,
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
const unconfirmed = attachment("node-a", { attached: false });
const waitingOnA = pod("node-a", { state: "starting" });
const waitingOnB = pod("node-b", { state: "starting" });
const IGNORE = { "mooring/ignore": "true" };

function scenes(title, rows) {
  describe(title, () => test.each(rows)("%s", (_name, scene, steps) => expect(play(scene)).toEqual(steps)));
}

scenes("an attach", [
  ["begins with the record", { objects: [node("node-a"), waitingOnA] }, ["create node-a"]],
  [
    "has the node ID saved before the call",
    { objects: [node("node-a"), waitingOnA, attachment("node-a", { attached: false, unclaimed: true })] },
    ["claim node-a"],
  ],
  [
    "has the PV protected before the call",
    { objects: [node("node-a"), waitingOnA, unconfirmed, pv({ metadata: { finalizers: [] } })] },
    ["protect-pv node-a"],
  ],
  ["is then made", { objects: [node("node-a"), waitingOnA, unconfirmed] }, ["attach i-node-a"]],
  ["is left to a driver's own attacher", { objects: [node("node-a"), waitingOnA, unconfirmed], external: true }, []],
  ["is reported once confirmed", { objects: [node("node-a"), waitingOnA, attached] }, ["report node-a"]],
  ["then needs nothing more", { objects: [holder(), pod("node-a"), attached], afterMs: HOUR }, []],
]);

scenes("one machine", [
  ["of two nodes one wins", { objects: [node("node-a"), waitingOnA, waitingOnB] }, ["create node-a"]],
  ["a ready node wins", { objects: [node("node-a", { ready: false }), waitingOnA, waitingOnB] }, ["create node-b"]],
  ["a second node waits for the first", { objects: [attached, holder(), waitingOnB] }, []],
  [
    "and for its detach",
    { objects: [attachment("node-a", { deletedMinutesAgo: 0 }), node("node-a"), waitingOnB] },
    ["detach i-node-a (unmounted)"],
  ],
  ["and for a deleted node", { objects: [attached, waitingOnB] }, []],
  [
    "also through another PV for the same disk",
    {
      objects: [attached, holder(), pv({ name: "copy" }), claim("copy"), pod("node-b", { claimName: "copy" })],
    },
    [],
  ],
  [
    "also under an in-tree spelling",
    {
      objects: [
        attached,
        holder(),
        pv({
          name: "old",
          source: { awsElasticBlockStore: { volumeID: "aws://eu-west-1a/vol-1" } },
          metadata: { finalizers: [] },
        }),
        claim("old"),
        pod("node-b", { claimName: "old" }),
      ],
    },
    [],
  ],
  [
    "a volume for many nodes does not wait",
    { objects: [attached, holder(), waitingOnB, pv({ modes: ["ReadWriteMany"] })] },
    ["create node-b"],
  ],
]);

const cancelled = (minutes) => attachment("node-a", { attached: false, deletedMinutesAgo: minutes });

scenes("an unwanted attach with no answer", [
  ["is repeated before it is undone", { objects: [cancelled(9), node("node-a")] }, ["settle-attach i-node-a"]],
  [
    "is undone once it has one",
    { objects: [cancelled(1), node("node-a")], states: { "node-a": { phase: { name: "settled" } } } },
    ["detach i-node-a (never-offered)"],
  ],
  [
    "is still repeated after a day",
    {
      objects: [cancelled(1_440), node("node-a")],
      states: { "node-a": { phase: { name: "unknown", pursuedSinceMs: START_MS - 1_440 * MINUTE } } },
    },
    ["settle-attach i-node-a"],
  ],
  [
    "is noted as given up after ten minutes, for those who asked for a timer",
    {
      objects: [cancelled(10), node("node-a")],
      states: { "node-a": { phase: { name: "unknown", pursuedSinceMs: START_MS - 10 * MINUTE } } },
      policy: { forceDetachAfterMs: 6 * MINUTE },
    },
    ["note-abandoned node-a"],
  ],
  [
    "is never repeated while another machine may hold the volume",
    {
      objects: [
        cancelled(1),
        node("node-a"),
        attachment("node-b"),
        node("node-b", { attached: [uniqueName()] }),
        pod("node-b"),
        pv({ metadata: { annotations: { "mooring/abandoned-attach": "node-a" } } }),
      ],
    },
    ["detach i-node-a (never-offered)"],
  ],
  [
    "keeps its object while another attacher pursues it",
    { objects: [unconfirmed, node("node-a")], external: true, afterMs: 9 * MINUTE },
    [],
  ],
  [
    "until that attacher has a real answer",
    {
      objects: [
        attachment("node-a", { attached: false, attachError: "rpc error: code = NotFound desc = no disk" }),
        node("node-a"),
      ],
      external: true,
    },
    ["delete node-a (never-offered)"],
  ],
]);

const replacement = node("node-a", { machine: "new", metadata: REGISTERED_AGAIN });
const newId = csiNode("node-a", "i-new");

scenes("a machine replaced under its name", [
  ["keeps the disk until there is a ground", { objects: [attached, replacement, newId, waitingOnA] }, []],
  [
    "counts as a deleted node for the timer",
    {
      objects: [attached, replacement, newId, waitingOnA],
      policy: { forceDetachAfterMs: 6 * MINUTE },
      afterMs: 6 * MINUTE,
    },
    ["delete node-a (timer)"],
  ],
  [
    "does not pass its entry to the new machine",
    { objects: [attached, holder({ machine: "new" }), newId, waitingOnA] },
    ["withdraw node-a"],
  ],
  [
    "is the one that the detach names",
    { objects: [attachment("node-a", { deletedMinutesAgo: 0 }), replacement, newId], deleted: [node("node-a")] },
    ["detach i-node-a (unmounted)"],
  ],
  [
    "is not detached under an ID that now means the new machine",
    {
      objects: [attachment("node-a", { nodeId: "node-a" }), replacement, csiNode("node-a", "node-a"), waitingOnA],
      deleted: [node("node-a")],
    },
    ["mark-unattached node-a"],
  ],
]);

const takenOver = attachment("node-a", { byStock: true });

scenes("the same machine", [
  [
    "under a new Node is confirmed afresh before it is told",
    { objects: [attached, node("node-a", { metadata: REGISTERED_AGAIN }), pod("node-a")] },
    ["mark-unattached node-a"],
  ],
  ["under a new ID keeps its disk", { objects: [attached, holder(), newId, pod("node-a")], afterMs: HOUR }, []],
  [
    "also when the attachment was taken over",
    { objects: [takenOver, holder(), newId, pod("node-a")], afterMs: HOUR },
    [],
  ],
  [
    "also while the container is between restarts",
    { objects: [takenOver, holder(), newId, pod("node-a", { state: "crashing" })], afterMs: HOUR },
    [],
  ],
  [
    "also while a mount outlives its pod",
    { objects: [takenOver, holder(), newId], afterMs: HOUR },
    ["withdraw node-a"],
  ],
]);

const GCE = "pd.csi.storage.gke.io";
const full = { driver: GCE, handle: "projects/p/zones/z/disks/data" };
const open = { driver: GCE, handle: "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/data" };
const namesake = { driver: GCE, handle: "projects/p/zones/other/disks/data" };
const onGce = (second) => [
  pv({ disk: full }),
  pv({ name: "second", disk: second }),
  claim("second"),
  csiNode("node-a", "i-node-a", GCE),
  csiNode("node-b", "i-node-b", GCE),
  attachment("node-a", { disk: full }),
];
const lists = (...disks) => disks.map(uniqueName);
const aliases = [...onGce(open), attachment("node-a", { disk: open, pvName: "second" })];

scenes("one disk under two spellings", [
  [
    "is on one machine only",
    {
      objects: [
        ...onGce(open),
        holder({ attached: lists(full), inUse: lists(full) }),
        pod("node-b", { claimName: "second" }),
      ],
    },
    [],
  ],
  [
    "is not confused with a namesake in another zone",
    {
      objects: [
        ...onGce(namesake),
        holder({ attached: lists(full), inUse: lists(full) }),
        pod("node-b", { claimName: "second" }),
      ],
    },
    ["create node-b"],
  ],
  [
    "is not detached under one while a pod has it under the other",
    { objects: [...aliases, holder({ attached: lists(full, open), inUse: lists(full) }), pod("node-a")] },
    ["withdraw node-a (unmounted)"],
  ],
  [
    "nor while it is still mounted under the other",
    { objects: [...aliases, holder({ attached: lists(full, open), inUse: lists(full) })] },
    ["withdraw node-a (unmounted)"],
  ],
  [
    "leaves once it is unmounted under both",
    { objects: [...aliases, node("node-a", { attached: lists(full, open) })] },
    ["withdraw node-a (unmounted)", "withdraw node-a (unmounted)", "delete node-a (unmounted)"],
  ],
]);

const unmounted = holder({ inUse: [] });

scenes("what is annotated to be ignored", [
  ["a PV", { objects: [attached, unmounted, pv({ metadata: { annotations: IGNORE } })] }, []],
  ["a VolumeAttachment", { objects: [attachment("node-a", { annotations: IGNORE }), unmounted] }, []],
  ["a Node", { objects: [attached, holder({ inUse: [], annotations: IGNORE })] }, []],
  ["still holds the disk", { objects: [attachment("node-a", { annotations: IGNORE }), unmounted, waitingOnB] }, []],
]);

const inUse = [attached, holder(), pod("node-a")];
const seen = (found) => ({ "node-a": { readings: found } });

scenes("a phantom", [
  [
    "has its claim taken back",
    { objects: inUse, states: seen(readings("detached", MINUTE)) },
    ["mark-unattached node-a"],
  ],
  ["not on one reading", { objects: inUse, states: seen(readings("detached", 0)) }, []],
  [
    "is not handed to another attacher while the disk is elsewhere",
    {
      objects: inUse,
      external: true,
      states: {
        "node-a": { readings: readings("detached", MINUTE, { elsewhere: ["i-other"] }), seenElsewhere: true },
      },
    },
    ["withdraw node-a"],
  ],
]);
