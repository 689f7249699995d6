import { describe, expect, test } from "vitest";
import { attachment, holder, node, pod, pv, uniqueName } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import { Code, describeError, EARLIER_UNANSWERED } from "../../core/attachment/calls.ts";
import { detachCutsOff } from "../../core/volumes/cut-off.ts";
import { csiVolume } from "../../core/volumes/identity.ts";
import { MINUTE, SECOND } from "../../sim/clock.ts";
import { PROFILE_NAMES, PROFILES } from "../../sim/world/profiles.ts";
import { sleep } from "../../util/timers.ts";

const OK = { ok: true, value: {} };
const refuse = (refusal) => ({ ok: false, ...refusal });
const TIMED_OUT = refuse({ code: Code.DeadlineExceeded, message: "context deadline exceeded" });
const NOT_FOUND = refuse({ code: Code.NotFound, message: "no such machine" });
const waiting = (nodeName) => pod(nodeName, { state: "starting" });
const attachments = (rig) => rig.server.store.all("volumeattachments");
const codes = (running) => running.findings().map(({ code }) => code);

function movePod(rig) {
  rig.server.remove("pods", "default/db-on-node-a", "test", { gracePeriodSeconds: 0 });
  rig.put(waiting("node-b"));
}

/** The pod waits on node-a, where each attach gets the next answer, and the last for ever. */
function answering(answers, objects = []) {
  const rig = new TestProcess([node("node-a"), waiting("node-a"), ...objects]);
  const { attach } = rig;
  rig.attach = async (request, options) => {
    if (request.nodeId !== "i-node-a") return attach(request, options);
    return answers.length > 1 ? answers.shift() : answers[0];
  };
  return rig;
}

test.for(PROFILE_NAMES)("it is known whether a detach by %s cuts the old writer off", (name) => {
  expect(detachCutsOff(csiVolume(PROFILES[name].driver, "disk"))).toBe(PROFILES[name].cutsOff);
});

describe("a listing that names only the first node of a shared volume", () => {
  function shared(holders, pods = [pod("node-a"), pod("node-b")]) {
    const second = node("node-b", { attached: [uniqueName()], inUse: [uniqueName()] });
    const objects = [pv({ modes: ["ReadWriteMany"] }), holder(), second, attachment("node-a"), attachment("node-b")];
    const rig = new TestProcess([...objects, ...pods], holders);
    rig.listed = () => [...rig.holders].slice(0, 1);
    rig.attach = async ({ nodeId }) => rig.holders.add(nodeId) && OK;
    return rig;
  }

  test.for(["controller", "attacher", "guard"])("makes no phantom for the %s, which comes to rest", async (mode) => {
    const rig = shared(["i-node-a", "i-node-b"]);
    const running = rig.start({ driver: "listing", mode });
    await rig.clock.advance(2 * MINUTE);
    const writes = rig.count("patch", "volumeattachments");
    await rig.clock.advance(10 * MINUTE);
    expect(rig.requests.filter(({ body }) => JSON.stringify(body)?.includes('"attached":false'))).toEqual([]);
    expect(codes(running)).toEqual([]);
    expect(rig.count("patch", "volumeattachments")).toBe(writes);
    expect(rig.calls).toEqual(mode === "guard" ? [] : ["attach i-node-b"]);
  });

  test("is no ground to take the volume from a node that has it mounted", async () => {
    const rig = shared(["i-node-a", "i-node-b"], [pod("node-a")]);
    rig.start({ driver: "listing" });
    await rig.clock.advance(10 * MINUTE);
    expect(rig.calls).toEqual([]);
  });

  test("still has a first attach checked, whose OK may be false", async () => {
    const objects = [
      pv({ modes: ["ReadWriteMany"] }),
      holder(),
      attachment("node-a"),
      pod("node-a"),
      waiting("node-b"),
    ];
    const rig = new TestProcess(objects, ["i-node-a"]);
    const first = [TIMED_OUT, OK];
    rig.attach = async ({ nodeId }) => first.shift() ?? (rig.holders.add(nodeId) && OK);
    rig.start({ driver: "listing", retryStartMs: MINUTE, retryMaxMs: MINUTE });
    await rig.clock.advance(3 * MINUTE);
    expect(rig.holders).toContain("i-node-b");
  });

  test("does not keep a node that has really lost the volume from getting it back, each time", async () => {
    const rig = shared(["i-node-a"]);
    rig.listed = () => [...rig.holders];
    rig.start({ driver: "listing" });
    for (let round = 0; round < 2; round++) {
      await rig.clock.advance(2 * MINUTE);
      expect(rig.holders.delete("i-node-b")).toBe(true);
    }
  });
});

test("a new leader says that it waits for a repeated attach, although the status says attached", async () => {
  const left = attachment("node-a", { attachError: `attaching again${EARLIER_UNANSWERED}` });
  const rig = new TestProcess([left, node("node-a")]);
  rig.attach = async () => TIMED_OUT;
  const running = rig.start();
  await rig.clock.advance(2 * MINUTE);
  expect(new Set(rig.calls)).toEqual(new Set(["attach i-node-a"]));
  expect(running.findings()).toMatchObject([
    { code: "stuck-attach", summary: expect.stringContaining("may still land") },
  ]);
});

describe("a machine that the driver does not know", () => {
  async function moveAfter(answers, wiring = {}, prepare = (_rig) => {}) {
    const rig = answering(answers);
    rig.detach = async () => NOT_FOUND;
    rig.start(wiring);
    await rig.clock.advance(MINUTE);
    prepare(rig);
    movePod(rig);
    await rig.clock.advance(5 * SECOND);
    return rig;
  }

  test.for([{}, { driver: "listing" }, { cloud: true }])(
    "lets the volume go with its pod, given %j",
    async (wiring) => {
      const rig = await moveAfter([NOT_FOUND], wiring);
      expect(rig.calls.slice(-2)).toEqual(["detach i-node-a", "attach i-node-b"]);
    },
  );

  test("lets an attacher finish", async () => {
    const rig = answering([NOT_FOUND], [attachment("node-a", { attached: false, unclaimed: true, byStock: true })]);
    rig.detach = async () => NOT_FOUND;
    rig.start({ mode: "attacher" });
    await rig.clock.advance(MINUTE);
    rig.server.remove("volumeattachments", attachments(rig)[0].metadata.name, "test", {});
    await rig.clock.advance(5 * SECOND);
    expect(attachments(rig)).toEqual([]);
  });

  test.for([
    ["a timeout", TIMED_OUT],
    ["another error", refuse({ code: Code.Internal, message: "no" })],
    ["throttling", refuse({ code: Code.NotFound, message: "not found: RequestLimitExceeded" })],
  ])("keeps it after %s, since that call may have landed", async ([, other]) => {
    const rig = await moveAfter([NOT_FOUND, other, NOT_FOUND]);
    await rig.clock.advance(30 * MINUTE);
    expect(rig.calls).not.toContain("attach i-node-b");
  });

  test("keeps it if a listing shows that a call landed", async () => {
    const rig = await moveAfter([NOT_FOUND], { driver: "listing" }, ({ holders }) => holders.add("i-node-a"));
    await rig.clock.advance(5 * MINUTE);
    expect(attachments(rig).map(({ spec }) => spec.nodeName)).toEqual(["node-a"]);
  });

  test.for([
    ["plain", false],
    ["listing", true],
  ])("after a restart, with a %s driver, lets it go: %s", async ([driver, goes]) => {
    const inherited = attachment("node-a", { attached: false, attachError: describeError(NOT_FOUND) });
    const rig = answering([NOT_FOUND], [inherited]);
    rig.detach = async () => NOT_FOUND;
    movePod(rig);
    rig.start({ driver });
    await rig.clock.advance(MINUTE);
    expect(rig.calls.includes("attach i-node-b")).toBe(goes);
  });
});

describe.for(PROFILE_NAMES)("when %s turns calls away", (name) => {
  const turnedAway = refuse(PROFILES[name].turnedAway);

  test("a lost attach is still seen to its end", async () => {
    const answers = [TIMED_OUT, turnedAway];
    const rig = answering(answers);
    rig.start();
    await rig.clock.advance(10 * SECOND);
    movePod(rig);
    await rig.clock.advance(5 * MINUTE);
    expect(new Set(rig.calls)).toEqual(new Set(["attach i-node-a"]));
    answers[0] = OK;
    await rig.clock.advance(31 * SECOND);
    expect(rig.calls.slice(-2)).toEqual(["detach i-node-a", "attach i-node-b"]);
  });

  test("a separate attacher's lost attach is too", async () => {
    const lost = attachment("node-a", { attached: false, attachError: describeError(TIMED_OUT) });
    const rig = new TestProcess([node("node-a"), waiting("node-a"), lost]);
    rig.start({ driver: "none" });
    await rig.clock.advance(10 * SECOND);
    rig.put(attachment("node-a", { attached: false, attachError: describeError(turnedAway) }));
    movePod(rig);
    await rig.clock.advance(5 * MINUTE);
    expect(attachments(rig)[0].metadata.deletionTimestamp).toBeUndefined();
  });

  test("the pod is not failed, and neither a full node nor an orphan is blamed", async () => {
    const rig = answering([turnedAway]);
    const running = rig.start();
    await rig.clock.advance(5 * MINUTE);
    expect(JSON.stringify(rig.requests)).not.toContain('"errorCode":8');
    expect(codes(running)).toEqual([expect.stringMatching(/^(throttled|stuck-attach)$/)]);
  });
});

describe("an error that says nothing of a lost attach", () => {
  const OPAQUE = refuse(PROFILES.vsphere.machineMissing);
  async function moved(answers) {
    const rig = answering(answers);
    rig.start();
    await rig.clock.advance(10 * SECOND);
    movePod(rig);
    await rig.clock.advance(10 * SECOND);
    return rig;
  }

  test("answers its own call", async () => {
    expect((await moved([OPAQUE])).calls).toContain("attach i-node-b");
  });

  test("is an answer once the driver has kept to it for ten minutes", async () => {
    const rig = await moved([TIMED_OUT, OPAQUE]);
    await rig.clock.advance(11 * MINUTE);
    expect(rig.calls).toContain("attach i-node-b");
  });

  test("is an answer once the machine has left the cluster", async () => {
    const rig = await moved([TIMED_OUT, OPAQUE]);
    rig.server.remove("nodes", "node-a", "test", {});
    rig.server.remove("csinodes", "node-a", "test", {});
    await rig.clock.advance(31 * SECOND);
    expect(rig.calls).toContain("attach i-node-b");
  });
});

test.for([
  "failed to publish volume: max number of attachments per server reached",
  "cannot attach more than 7 volumes to a single Droplet",
  "Exceeded limit 'maximum_persistent_disks' on resource",
  "Attachment limit exceeded for volume",
])("%j still fails the pod as a full node", async (message) => {
  const rig = answering([refuse({ code: Code.ResourceExhausted, message })]);
  const running = rig.start();
  await rig.clock.advance(MINUTE);
  expect(JSON.stringify(rig.requests)).toContain('"errorCode":8');
  expect(codes(running)).toEqual(["attach-limit"]);
});

describe("the time that a publish gets", () => {
  async function timeoutsUnder(wiring, takesMs) {
    const rig = answering([]);
    const given = [];
    rig.attach = async (_, { timeoutMs }) => {
      given.push(timeoutMs / SECOND);
      await sleep(rig.clock, Math.min(timeoutMs, takesMs));
      return timeoutMs > takesMs ? OK : TIMED_OUT;
    };
    rig.start(wiring);
    await rig.clock.advance(30 * MINUTE);
    return given;
  }

  test("grows until a driver that starts over at each call can finish", async () => {
    expect(await timeoutsUnder({}, 9 * MINUTE)).toEqual([60, 120, 240, 480, 600]);
  });

  test("is what --timeout says, if it is given", async () => {
    expect(new Set(await timeoutsUnder({ callTimeoutMs: 20 * SECOND }, MINUTE))).toEqual(new Set([20]));
  });

  test("does not lengthen a provider's reads", async () => {
    const rig = new TestProcess([holder({ ready: false }), attachment("node-a"), pod("node-a")], ["i-node-a"]);
    rig.hanging.add("i-node-a");
    rig.start({ cloud: true, callTimeoutMs: 10 * MINUTE });
    await rig.clock.advance(2 * MINUTE);
    expect(rig.powerReadings).toBeGreaterThan(2);
  });
});

describe("a driver's restart", () => {
  function restart(rig) {
    rig.isDriverUp = false;
    rig.clock.after(500, () => {
      rig.isDriverUp = true;
    });
  }

  test("leaves the backoff of the volume that crashed it", async () => {
    const rig = answering([]);
    rig.attach = async () => {
      restart(rig);
      return refuse({ code: Code.Unavailable, message: "the call ended with no answer" });
    };
    rig.start();
    await rig.clock.advance(36 * SECOND);
    expect(rig.calls.length).toBeLessThanOrEqual(7);
    movePod(rig);
    await rig.clock.advance(5 * MINUTE);
    expect(rig.calls.length).toBeLessThanOrEqual(25);
  });

  test.for([Code.PermissionDenied, Code.Unimplemented])(
    "ends the wait after code %i, which it may cure",
    async (code) => {
      const answers = [refuse({ code, message: "no" })];
      const rig = answering(answers);
      rig.start({ retryStartMs: 10 * MINUTE, retryMaxMs: 10 * MINUTE });
      await rig.clock.advance(29_800);
      answers[0] = OK;
      restart(rig);
      await rig.clock.advance(5 * SECOND);
      expect(attachments(rig)[0].status.attached).toBe(true);
    },
  );
});

test.for([
  ["controller", 70],
  ["controller", 83],
  ["controller", 200],
  ["attacher", 200],
])("the %s frees a given-up attach within 6 s of its landing after %i s", async ([mode, seconds]) => {
  const answers = [refuse({ code: Code.Aborted, message: "an operation is under way" })];
  const asked = attachment("node-a", { attached: false, unclaimed: true, byStock: true });
  const rig = answering(answers, mode === "attacher" ? [asked] : []);
  rig.start({ mode, retryMaxMs: mode === "attacher" ? 5 * MINUTE : 30 * SECOND });
  await rig.clock.advance(5 * SECOND);
  if (mode === "attacher") rig.server.remove("volumeattachments", asked.key, "test", {});
  else movePod(rig);
  await rig.clock.advance(seconds * SECOND);
  rig.holders.add("i-node-a");
  answers[0] = OK;
  await rig.clock.advance(6 * SECOND);
  expect(rig.holders.has("i-node-a")).toBe(false);
});
