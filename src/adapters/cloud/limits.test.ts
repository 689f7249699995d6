import { expect, test } from "vitest";
import { Code } from "../../core/attachment/calls.ts";
import { VirtualClock } from "../../sim/clock.ts";
import { Caller } from "./caller.ts";
import { Deadline } from "./deadline.ts";
import { failure } from "./outcome.ts";
import { ReadBatcher } from "./read-batcher.ts";

function setUp() {
  const clock = new VirtualClock();
  const deadline = new Deadline(clock);
  const startMs = clock.monotonicMs();
  const caller = new Caller("the cloud", { burst: 10, perSecond: 10 }, { clock, random: () => 0 });
  const sent = [];
  const send =
    (name, outcome = { ok: true }) =>
    async () => {
      sent.push({ name, atMs: clock.monotonicMs() - startMs });
      return outcome;
    };
  const read = (priority, name = priority, outcome = undefined) =>
    caller.read({ priority, deadline }, send(name, outcome));
  const times = (wanted) => sent.filter(({ name }) => name === wanted).map(({ atMs }) => atMs);
  return { clock, deadline, caller, sent, send, read, times };
}

test("a sweep keeps to the rate and leaves a reserve, so an urgent call goes at once", async () => {
  const { clock, sent, read, times } = setUp();
  for (let n = 0; n < 100; n++) read("bulk");
  await clock.advance(1_050);
  expect(sent).toHaveLength(8 + 10);
  for (let n = 0; n < 4; n++) read("urgent");
  await clock.advance(20_000);
  expect(times("urgent")).toEqual([1_050, 1_050, 1_100, 1_200]);
  expect(sent).toHaveLength(104);
  for (const [index, { atMs }] of sent.entries()) expect(index + 1).toBeLessThanOrEqual(10 + atMs / 100);
});

test("a throttled call backs off until its deadline, and a fault is tried twice without slowing the others", async () => {
  const { clock, deadline, read, times } = setUp();
  read("urgent", "faulty", failure(Code.Unavailable, "down"));
  read("urgent", "refused", failure(Code.PermissionDenied, "no"));
  await clock.advance(50);
  read("urgent", "healthy");
  await clock.advance(950);
  const throttled = read("urgent", "throttled", failure(Code.ResourceExhausted, "slow down"));
  await clock.advance(1_000);
  deadline.end();
  expect((await throttled).message).toBe("slow down");
  expect(["faulty", "refused", "healthy"].map(times)).toEqual([[0, 100], [0], [50]]);
  expect(times("throttled")).toEqual([1_000, 1_100, 1_300, 1_700]);
});

test("a change that cannot go within two seconds never goes", async () => {
  const { clock, deadline, caller, sent, send } = setUp();
  const results = Promise.all(
    Array.from({ length: 50 }, () => caller.change(deadline, async () => true, send("detach"))),
  );
  await clock.advance(60_000);
  expect(sent.at(-1).atMs).toBeGreaterThanOrEqual(1_900);
  expect(sent.at(-1).atMs).toBeLessThanOrEqual(2_000);
  expect((await results).filter(({ code }) => code === Code.ResourceExhausted)).toHaveLength(50 - sent.length);
});

test("a stream of single reads, far over the rate, is answered in time and never from an earlier call", async () => {
  const { clock, deadline, caller } = setUp();
  const batcher = new ReadBatcher(deadline, {
    sweeps: false,
    failureDomainOf: () => "",
    async read(keys, context) {
      const { value } = await caller.read(context, async () => ({ ok: true, value: clock.monotonicMs() }));
      return new Map(keys.map((key) => [key, value]));
    },
  });
  const delays = [];
  for (let n = 0; n < 1_000; n++) {
    const askedMs = clock.monotonicMs();
    batcher.read([`${n % 3}`], 15_000).then((readings) => delays.push([...readings.values()][0] - askedMs));
    await clock.advance(7);
  }
  await clock.advance(1_000);
  expect(delays.filter((delay) => delay >= 0 && delay < 1_000)).toHaveLength(1_000);
});
