// `mooring dump` and `mooring doctor -f`, as a user runs them.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { freePort } from "../lab/processes.ts";
import { folderOf, sample, samplePath } from "../support/dumps/rig.ts";
import { mooring, reportOf } from "./mooring.ts";

const SAMPLE = samplePath("cluster-dump.yaml");
const CAUSES = ["multi-attach", "node-gone", "stuck-unmount"];
const causesOf = ({ findings }) => findings.map(({ code }) => code).sort();

test("a shrunk dump gives the same report as its source, by pipe or by file", () => {
  const expected = reportOf(["-f", SAMPLE]);
  expect(causesOf(expected)).toEqual(CAUSES);
  const { status, stdout } = mooring(["dump", "-f", "-"], gzipSync(sample("cluster-dump.yaml")));
  expect(status).toBe(0);
  expect(reportOf(["-f", "-"], stdout)).toEqual(expected);

  const file = join(folderOf({}), "small.json");
  expect(mooring(["dump", "-f", SAMPLE, "--output-file", file])).toMatchObject({ status: 0, stdout: "" });
  expect(readFileSync(file, "utf8")).toBe(stdout);
});

test("a file of the first format is still read; never write it anew", () => {
  expect(causesOf(reportOf(["-f", samplePath("mooring-dump-v1.json")]))).toEqual(CAUSES);
  const again = JSON.parse(mooring(["dump", "-f", samplePath("mooring-dump-v1.json")]).stdout);
  const { time, read, listings, items } = JSON.parse(sample("mooring-dump-v1.json"));
  expect(again).toMatchObject({ time, read, listings, items: { length: items.length } });
});

test("bad input is one line, exit code 2 and no file", () => {
  const file = join(folderOf({}), "small.json");
  const { status, stderr } = mooring(["dump", "-f", "-", "--output-file", file], "NAME READY\nweb 1/1\n");
  expect(stderr).toMatch(/^mooring: standard input holds a table.*-o yaml\n$/);
  expect(status).toBe(2);
  expect(existsSync(file)).toBe(false);
});

test("a file that cannot be written is one line", () => {
  const { status, stderr } = mooring(["dump", "-f", SAMPLE, "--output-file", join(folderOf({}), "no", "such")]);
  expect(stderr).toMatch(/^mooring: cannot write .*ENOENT.*\n$/);
  expect(status).toBe(2);
});

test("an unreachable server is one line", async () => {
  const server = `https://127.0.0.1:${await freePort()}`;
  const config = {
    "current-context": "a",
    contexts: [{ name: "a", context: { cluster: "a" } }],
    clusters: [{ name: "a", cluster: { server } }],
  };
  const kubeconfig = join(folderOf({ config: JSON.stringify(config) }), "config");
  const { status, stdout, stderr } = mooring(["dump", "--kubeconfig", kubeconfig]);
  expect(stderr).toMatch(/^mooring: .*no answer from the API server at https:\/\/127\.0\.0\.1.*\n$/);
  expect({ status, stdout }).toEqual({ status: 2, stdout: "" });
});
