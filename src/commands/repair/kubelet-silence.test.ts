import { expect, test } from "vitest";
import { VirtualClock } from "../../sim/clock.ts";
import { sleep } from "../../util/timers.ts";
import { KubeletSilence } from "./kubelet-silence.ts";

test("a slow reply shows silence only until it was asked for", async () => {
  const clock = new VirtualClock();
  const startMs = clock.monotonicMs();
  const sendAtOnce = async () => {
    const second = clock.monotonicMs() - startMs < 16_000 ? "00" : "16";
    await sleep(clock, 7_000);
    return { status: 200, body: { spec: { leaseDurationSeconds: 40, renewTime: `2020-01-01T00:00:${second}Z` } } };
  };
  const client = { sendAtOnce, time: { nowMs: () => clock.wallMs() } };
  const verdict = new KubeletSilence(client, clock, "node-a").establish().catch(({ message }) => message);
  await clock.advance(60_000);
  expect(await verdict).toMatch(/renewed its Lease just now/);
});
