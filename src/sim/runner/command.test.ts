import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { afterEach, expect, test, vi } from "vitest";
import { Tally } from "../tally.ts";
import { simulate } from "./command.ts";

async function sim(...args: string[]) {
  let output = "";
  const code = await simulate(args, { result: (text) => (output += `${text}\n`), progress: () => {} });
  return { code, output };
}

afterEach(() => vi.restoreAllMocks());

test("several processes print what one does", { timeout: 180_000 }, async () => {
  const args = ["--seed=1", "--runs=45"];
  const { stdout } = await promisify(execFile)(process.execPath, ["scripts/run.js", "sim", ...args, "--jobs=2"]);
  expect(stdout).toBe((await sim(...args)).output);
});

test("a batch with no breach fails if an exemption is needed too often", async () => {
  vi.spyOn(Tally.prototype, "add").mockImplementation(function () {
    this.count("exemptions", "record-destroyed", 3);
  });
  const { code, output } = await sim("--seed=1", "--runs=3");
  expect(output).toMatch(/No breach.*\n3 of 3 runs needed the exemption record-destroyed; its cap allows 1\./);
  expect(code).toBe(1);
});

test.each(["0", "many", "100000"])("--jobs %s is refused", async (jobs) => {
  expect(await sim("--seed=1", "--jobs", jobs)).toEqual({ code: 2, output: "" });
});
