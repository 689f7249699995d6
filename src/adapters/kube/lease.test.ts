import { expect, test } from "vitest";
import { failure, TestApi } from "../../../test/support/api.ts";
import { MINUTE, SECOND } from "../../sim/clock.ts";
import { Lease } from "./lease.ts";

const KEY = "system/lock";
const TIMES = { leaseDurationMs: 15 * SECOND, renewDeadlineMs: 10 * SECOND, retryPeriodMs: 2 * SECOND };

function contend(api, identity, mayAcquire = () => true) {
  const options = { namespace: "system", identity, labels: {}, ...TIMES };
  const lease = new Lease("lock", options, { client: api.client(), clock: api.clock, log: api.log });
  const contender = { lease, end: undefined };
  void lease.run({ mayAcquire, acquired: () => undefined }).then((end) => Object.assign(contender, { end }));
  return contender;
}

async function leaderAndStandby() {
  const api = new TestApi();
  const leader = contend(api, "first");
  await api.clock.advance(SECOND);
  const standby = contend(api, "second");
  await api.clock.advance(MINUTE);
  return { api, leader, standby };
}

function heldByAnother(api, spec) {
  const metadata = { namespace: "system", name: "lock" };
  api.server.add("leases", { metadata, spec: { holderIdentity: "other", ...spec } }, "other");
}

const failing =
  (identity, status) =>
  ({ body }) =>
    body?.spec.holderIdentity === identity ? failure(status) : undefined;

test("of two that start together one leads, and goes on leading", async () => {
  const api = new TestApi();
  const both = [contend(api, "first"), contend(api, "second")];
  await api.clock.advance(10 * MINUTE);
  expect(both.map(({ lease, end }) => [lease.isHeld, lease.wasAcquired, end])).toEqual([
    [true, true, undefined],
    [false, false, undefined],
  ]);
});

test("a leader that cannot renew stops seconds before its successor begins", async () => {
  const { api, leader, standby } = await leaderAndStandby();
  api.intercept = failing("first", 0);
  const holders = [];
  for (let second = 0; second < 20; second += 1) {
    holders.push(`${leader.lease.isHeld ? "L" : ""}${standby.lease.isHeld ? "S" : ""}` || "-");
    await api.clock.advance(SECOND);
  }
  expect(holders.join("")).toMatch(/^L{8,10}-{4,}S+$/);
  expect(leader.end.reason).toBe("lease-lost");
  expect(api.server.store.get("leases", KEY).spec).toMatchObject({ holderIdentity: "second", leaseTransitions: 1 });
});

test("a short outage costs nothing", async () => {
  const { api, leader } = await leaderAndStandby();
  api.intercept = () => failure(503);
  await api.clock.advance(6 * SECOND);
  api.intercept = () => undefined;
  await api.clock.advance(MINUTE);
  expect([leader.lease.isHeld, leader.end]).toEqual([true, undefined]);
});

test("a leader that finds another holder ends at its next renewal", async () => {
  const { api, leader } = await leaderAndStandby();
  api.server.change("leases", KEY, { spec: { holderIdentity: "other" } }, "other");
  await api.clock.advance(3 * SECOND);
  expect(leader.lease.isHeld).toBe(false);
  expect(leader.end.message).toContain("other holds it now");
});

test("a released Lease passes on without waiting to expire", async () => {
  const { api, leader, standby } = await leaderAndStandby();
  void leader.lease.release();
  await api.clock.advance(3 * SECOND);
  expect(standby.lease.isHeld).toBe(true);
});

test("a deleted Lease stays its holder's", async () => {
  const { api, leader, standby } = await leaderAndStandby();
  api.server.remove("leases", KEY, "operator");
  await api.clock.advance(MINUTE);
  expect([leader.lease.isHeld, standby.lease.wasAcquired]).toEqual([true, false]);
});

test.each(["1999-01-01T00:00:00.000000Z", "2099-01-01T00:00:00.000000Z"])(
  "another's Lease lasts for its own duration from when we see it, though it says %s",
  async (renewTime) => {
    const api = new TestApi();
    heldByAnother(api, { renewTime, leaseDurationSeconds: 40 });
    const { lease } = contend(api, "first");
    await api.clock.advance(40 * SECOND);
    expect(lease.wasAcquired).toBe(false);
    await api.clock.advance(SECOND);
    expect(lease.isHeld).toBe(true);
  },
);

test("one that may not acquire only looks", async () => {
  const api = new TestApi();
  contend(api, "first", () => false);
  await api.clock.advance(MINUTE);
  expect(new Set(api.requests.map(({ verb }) => verb))).toEqual(new Set(["get"]));
});

test.each(["get", "create"])("a missing permission to %s is named within seconds", async (denied) => {
  const api = new TestApi();
  api.intercept = ({ verb }) => (verb === denied ? failure(403) : undefined);
  const contender = contend(api, "first");
  await api.clock.advance(5 * SECOND);
  expect(contender.end).toEqual({
    reason: "misconfigured",
    message: expect.stringContaining(`"${denied}" on "leases"`),
  });
});

test("a standby outlasts an API server that denies everyone while it starts", async () => {
  const api = new TestApi();
  heldByAnother(api, { leaseDurationSeconds: 600 });
  const standby = contend(api, "first");
  await api.clock.advance(MINUTE);
  api.intercept = () => failure(403);
  await api.clock.advance(20 * SECOND);
  expect(standby.end).toBeUndefined();
});
