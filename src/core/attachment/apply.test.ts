// Each line of a transcript is an event, and after the arrow all that is then known, apart from retries.
import { expect, test } from "vitest";
import { apply } from "./apply.ts";
import { Code } from "./calls.ts";
import { INITIAL_STATE } from "./state.ts";

const ERRORS = {
  "times out": { code: Code.DeadlineExceeded, message: "context deadline exceeded" },
  "is refused": { code: Code.InvalidArgument, message: "the disk is locked" },
  "is turned away": { code: Code.Internal, message: "try later" },
  "finds the node full": { code: Code.ResourceExhausted, message: "too many disks" },
  "lacks its Secret": { message: "forbidden" },
  fails: undefined,
};

const attachment = { uid: "first", nodeId: "i-a", hasFinalizer: true, attached: false, record: {} };
const placement = { attachment, volume: {}, nodeView: {}, policy: {}, driver: { abilities: {} } };

const STEPS = {
  create: { kind: "create", nodeId: "i-a", record: {} },
  "add finalizer": { kind: "claim", attachment: { record: {}, hasFinalizer: false } },
  "restore finalizer": { kind: "claim", attachment: { ...attachment, hasFinalizer: false } },
  attach: { kind: "attach" },
  "repeat attach": { kind: "settle-attach" },
  "mark attached": { kind: "mark-attached", attachment },
  "clear status for rebind": { kind: "mark-unattached", attachment, forRebind: true },
  "clear phantom": { kind: "mark-unattached", attachment, podsToRestart: ["db-0"] },
  rebind: { kind: "rebind", attachment },
  report: { kind: "report" },
  delete: { kind: "delete", attachment, ground: "unmounted" },
  "record release": { kind: "record", attachment, changes: { released: { ground: "timer" } }, ground: "timer" },
  detach: { kind: "detach", ground: "unmounted" },
  "detach regardless": { kind: "detach", ground: "never-offered", abandonsAttach: true },
  "cloud detach": { kind: "provider-detach", ground: "unmounted" },
};

function listing(nodeIds, beganMs) {
  const read = () => ({ state: "found", holders: nodeIds.map((nodeId) => ({ nodeId })) });
  return { type: "listed", facts: placement, listing: { beganMs, endedMs: beganMs, fromCloud: true, read } };
}

function eventsOf(line, nowMs, state) {
  const others = {
    "take over": { type: "object-changed", facts: placement },
    "object goes": { type: "object-changed", facts: {} },
    "alias is deleted": { type: "alias-deleted" },
    "listed here": listing(["i-a"], nowMs),
    "listed elsewhere": listing(["i-b"], nowMs),
    "an old listing arrives": listing([], 0),
  };
  if (others[line]) return [others[line]];
  const [, name, ending] = new RegExp(`^(.+?)(?: (begins|${Object.keys(ERRORS).join("|")}))?$`).exec(line);
  const step = STEPS[name];
  const began = { type: "step-began", step, nowMs };
  if (ending === "begins") return [began];
  const outcome = ending
    ? { type: "step-failed", retry: {}, error: ERRORS[ending] }
    : { type: "step-done", attachmentUid: "first" };
  return [began, { ...outcome, step, placement: { ...placement, state }, nowMs }];
}

function describe(state) {
  return [
    state.phase.name,
    state.phase.pursuedSinceMs && `pursued since line ${state.phase.pursuedSinceMs}`,
    state.status !== "trusted" && state.status,
    state.failure && `${state.failure.call} failed x${state.failure.streak}`,
    state.hasWriteBarrier && "barrier",
    state.isNeverReported && "never reported",
    state.release && `released (${state.release.ground})`,
    state.isDetachUnsent && "detach unsent",
    state.lastCall?.followsFalseOk && "false OK",
    state.readings && `reads ${state.readings.shows}`,
    state.seenElsewhere && "elsewhere",
    state.hasAbandonedAttach && "abandoned",
    ...state.podsToRestart.map((pod) => `restart ${pod}`),
  ]
    .filter(Boolean)
    .join(", ");
}

function transcript(name, text) {
  test(name, () => {
    const expected = text
      .trim()
      .split(/\s*\n\s*/)
      .map((line) => line.split(/\s+=> /));
    let state = INITIAL_STATE;
    const seen = expected.map(([line], index) => {
      for (const event of eventsOf(line, index + 1, state)) state = apply(Object.freeze(state), event);
      return [line, describe(state)];
    });
    expect(seen).toEqual(expected);
  });
}

transcript(
  "an ordinary life",
  `create         => not-called, barrier, never reported
   attach         => attach-confirmed, barrier, never reported
   mark attached  => settled, barrier, never reported
   report         => settled, barrier
   delete         => settled, barrier, released (unmounted)
   detach         => detach-confirmed, barrier, released (unmounted)
   object goes    => unknown`,
);

transcript(
  "a report whose reply is lost may still have reached the kubelet",
  `create        => not-called, barrier, never reported
   report fails  => not-called, barrier`,
);

transcript(
  "an attach is on its way until a real answer comes",
  `take over                 => unknown
   attach times out          => attaching, attach failed x1
   repeat attach times out   => attaching, pursued since line 3, attach failed x2
   repeat attach times out   => attaching, pursued since line 3, attach failed x3
   attach times out          => attaching, attach failed x4
   attach is turned away     => attaching, attach failed x1
   repeat attach is refused  => settled, attach failed x1`,
);

transcript(
  "a full node is believed the second time",
  `attach finds the node full  => attaching, attach failed x1
   attach finds the node full  => settled, attach failed x2`,
);

transcript(
  "an unreadable Secret says nothing of an earlier call",
  `take over                => unknown
   attach lacks its Secret  => unknown, attach failed x1`,
);

transcript(
  "a finalizer that was removed by hand leaves the calls unknown, and a first one does not",
  `restore finalizer  => unknown, barrier
   add finalizer      => not-called, barrier`,
);

transcript(
  "a confirmation that could not be stored is not used again",
  `attach               => attach-confirmed
   mark attached fails  => settled`,
);

transcript(
  "a deletion that failed may still land",
  `create        => not-called, barrier, never reported
   delete fails  => not-called, never reported`,
);

transcript(
  "a recorded release can be taken back only until the first call",
  `record release    => unknown, barrier, detach unsent
   detach times out  => settled, detach failed x1, barrier`,
);

transcript(
  "a listing counts only if it overlaps no step of ours",
  `take over               => unknown
   listed elsewhere        => unknown, reads detached, elsewhere
   attach is refused       => settled, attach failed x1, elsewhere
   an old listing arrives  => settled, attach failed x1, elsewhere
   attach begins           => settled, attach failed x1, elsewhere
   listed here             => settled, attach failed x1, elsewhere
   attach                  => attach-confirmed
   listed here             => attach-confirmed, reads attached`,
);

transcript(
  "a driver's false OK is remembered, and a cloud's OK confirms nothing",
  `take over     => unknown
   detach        => detach-confirmed, released (unmounted)
   listed here   => detach-confirmed, released (unmounted), reads attached
   cloud detach  => settled, released (unmounted), false OK
   detach        => detach-confirmed, released (unmounted), false OK
   attach        => attach-confirmed, false OK`,
);

transcript(
  "the status is doubted until it has been cleared and set again",
  `alias is deleted         => unknown, outdated-by-alias
   clear status for rebind  => settled, cleared-for-rebind, barrier
   rebind                   => settled, barrier`,
);

transcript(
  "harm outlives the object",
  `clear phantom      => settled, barrier, restart db-0
   detach regardless  => detach-confirmed, barrier, released (never-offered), abandoned, restart db-0
   object goes        => unknown, abandoned, restart db-0
   report             => unknown, restart db-0`,
);

test.each([
  { nodeUid: "first", isStale: true, isNeverReported: true },
  { nodeUid: "second", isStale: true, isNeverReported: false },
  { nodeUid: "first", isStale: false, isNeverReported: false },
])("a holder's failed report is known not to have landed only after a conflict on the same Node: %o", (row) => {
  const step = { kind: "report", node: { uid: "first" } };
  const state = { ...INITIAL_STATE, isNeverReported: true };
  const holder = { ...placement, state, heldThrough: {}, nodeView: { node: { uid: row.nodeUid } } };
  const began = apply(state, { type: "step-began", step, nowMs: 1 });
  const failed = apply(began, { type: "step-failed", step, placement: holder, isStale: row.isStale, nowMs: 2 });
  expect(failed.isNeverReported).toBe(row.isNeverReported);
});
