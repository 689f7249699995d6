import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { longNames, parse } from "../../../test/support/command-line.ts";
import { PROVIDER_FLAGS } from "../shared/flags.ts";
import { movesNeeded } from "./evict/pace.ts";
import { DRAIN } from "./flags.ts";
import { DRAIN_DEFAULTS, requestOf } from "./request.ts";
import { DrainBoard, downtimeTable } from "./view/board.ts";

const cli = (...args) => parse(["drain", ...args], (flags, nodes) => ({ request: requestOf({ ...flags, nodes }) }));

test("flags are spelled as kubectl takes them", async () => {
  expect((await cli("a")).request).toMatchObject({ ...DRAIN_DEFAULTS, nodes: ["a"] });
  const line = `--force node/a --ignore-daemonsets=true --delete-emptydir-data b --disable-eviction=false --dry-run a
    --grace-period -5 --timeout=1m30s --chunk-size 0 --skip-wait-for-delete-timeout 9 -n x -v=6 --max-moves 3
    --wait-for ready --replacement-timeout 1s --deadline 2m --wait-only -ojson`;
  expect((await cli(...line.split(/\s+/))).request).toMatchObject({
    ...{ nodes: ["a", "b"], force: true, ignoreDaemonSets: true, deleteEmptyDirData: true, disableEviction: false },
    ...{ dryRun: "client", gracePeriodSeconds: -5, timeoutMs: 90_000, chunkSize: 0, maxMoves: 3, waitFor: "ready" },
    ...{ skipWaitForDeleteTimeoutSeconds: 9, replacementTimeoutMs: 1_000, deadlineMs: 120_000, waitOnly: true },
  });
  const { selectsNode } = (await cli("-l=pool=db")).request;
  expect([selectsNode({ pool: "db" }), selectsNode({})]).toEqual([true, false]);
});

test.each([["--max-moves=0"], ["--dry-run=maybe"], ["--pod-selector=a b"], ["--timeout=5"], ["--token=hunter2"]])(
  "%s exits 1 with one line, and no secret",
  async (flag) => {
    const { exitCode: code, err, request } = await cli("a", flag);
    expect({ code, request }).toEqual({ code: 1, request: undefined });
    expect(err).toMatch(/^mooring: [^\n]+\n$/);
    expect(err).not.toContain("hunter2");
  },
);

test.each([
  [{}, "name a node"],
  [{ selector: " " }, "name a node"],
  [{ nodes: "a" }, "list of names"],
  [{ nodes: ["a"], selector: "x=y" }, "both"],
  [{ nodes: ["a"], dryRun: true }, "none or client or server"],
  [{ nodes: ["a"], force: "false" }, "true or false"],
  [{ nodes: ["a"], timeoutMs: Number.NaN }, "number from 0"],
])("the options %j are refused", (options, why) => {
  expect(() => requestOf(options)).toThrow(why);
});

test("a deadline adds only as many moves as it needs", () => {
  const twenty = { unfinished: 20, worstMs: 45_000, slowestMs: undefined };
  expect([3_600_000, 120_000, 40_000].map((leftMs) => movesNeeded({ ...twenty, leftMs }))).toEqual([1, 10, 20]);
  expect(movesNeeded({ ...twenty, leftMs: 120_000, slowestMs: 3_000 })).toBe(1);
});

test("the board fits its terminal, shows what moves first, and keeps names as text", () => {
  const board = new DrainBoard();
  const volume = (n, phase) => ({ volume: `v${n}`, claim: `shop/\u001b[2J${n}`, pods: [], phase });
  board.note({ type: "plan", node: "a", volumes: Array.from({ length: 30 }, (_, n) => volume(n, "waiting")) }, 0);
  board.note({ type: "volume", node: "a", ...volume(29, "evicting") }, 1_000);
  board.note({ type: "volume", node: "a", ...volume(29, "detaching") }, 2_500);
  const lines = board.render({ width: 60, colour: false }, 5, 3_000).split("\n");
  expect(lines.slice(-2)).toEqual(["shop/\\u001b[2J29  evicting 1.5s › detaching 0.5s", "and 26 more"]);
  expect(lines).toHaveLength(5);

  const pod = {
    pod: "a\u0007",
    volumes: ["v"],
    outcome: "attached",
    movedTo: "b",
    detachedMs: 900,
    attachedMs: 2_000,
    readyMs: null,
  };
  expect(downtimeTable({ nodes: [{ outcome: "drained", pods: [pod] }] })).toMatch(
    /a\\u0007 +attached +b +0.9s +2.0s +>2.0s/,
  );
});

test("docs/drain.md names every flag of its own", () => {
  const docs = readFileSync(new URL("../../../docs/drain.md", import.meta.url), "utf8");
  const own = longNames(DRAIN.flags).filter((flag) => !longNames(PROVIDER_FLAGS).includes(flag));
  expect(own.filter((flag) => !new RegExp(`\`${flag}[\` ]`).test(docs))).toEqual([]);
});
