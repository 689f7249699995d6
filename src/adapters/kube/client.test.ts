import { expect, test } from "vitest";
import { failure, TestApi } from "../../../test/support/api.ts";
import { node } from "../../../test/support/objects.ts";
import { MINUTE, SECOND } from "../../sim/clock.ts";

const READ = { verb: "get", resource: "nodes", name: "node-a" };
const WRITE = { verb: "patch", resource: "nodes", name: "node-a", body: {} };
const SLOWLY = { perSecond: 0.1, burst: 1 };

test("a write whose turn comes after the Lease is lost is not sent", async () => {
  const api = new TestApi();
  const client = api.client({ rateLimit: SLOWLY, mayWrite: () => api.clock.monotonicMs() < 15 * SECOND });
  for (const call of [READ, WRITE, WRITE]) void client.send(call, "urgent");
  await api.clock.advance(MINUTE);
  expect(api.count("patch", "nodes")).toBe(1);
});

test("a write whose reason can lapse is not sent after a long wait in line", async () => {
  const api = new TestApi();
  const client = api.client({ rateLimit: SLOWLY });
  for (const call of [WRITE, WRITE]) void client.sendPromptly(call);
  await api.clock.advance(MINUTE);
  expect(api.count("patch", "nodes")).toBe(1);
});

test("a lost write is unsettled until the server gives a verdict, which throttling is not", async () => {
  const api = new TestApi();
  api.put(node("node-a"));
  const answers = [failure(0), failure(503), failure(429, { retryAfterMs: 30 * SECOND })];
  api.intercept = () => answers.shift();
  const client = api.client();
  const response = client.sendUntilAnswered(WRITE, "urgent", () => undefined);
  await api.clock.advance(20 * SECOND);
  expect([client.hasUnsettledWrites, api.requests.length]).toEqual([true, 3]);
  await api.clock.advance(20 * SECOND);
  expect([client.hasUnsettledWrites, (await response).status]).toEqual([false, 200]);
});
