// What programs and clusters may rely on. A line may be added to interfaces.txt, and never changed or removed.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Exit, VERDICT_EXITS } from "../commands/shared/exit.ts";
import { Metrics } from "../commands/shared/metrics.ts";
import { REPAIRS } from "../core/attachment/repairs.ts";
import { GROUNDS } from "../core/evidence/ground.ts";
import { ANNOTATION, OWN_TAINT } from "../core/facts/records.ts";
import { FINDING_CODES } from "../core/findings/finding.ts";
import { attacherFinalizer, attacherLeaseName } from "../core/volumes/names.ts";
import * as library from "../index.ts";
import { runCommandLine } from "./program.ts";

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");

async function printed(...args) {
  let out = "";
  await runCommandLine(args, { env: {}, out: (text) => (out += text), err: () => {} });
  return out;
}

const COMMANDS = (await printed("--help")).match(/(?<=^ {2})(?!mooring|help)[a-z]+/gm);

function fieldsOf({ properties = {}, $defs = {} }, prefix) {
  const defined = Object.entries($defs).flatMap(([name, schema]) => fieldsOf(schema, `${name}.`));
  return [...Object.keys(properties).map((name) => prefix + name), ...defined];
}

test("the stable interfaces are as pinned", async () => {
  const metrics = new Metrics("controller");
  const scraped = await metrics.scrape({ status: () => ({}), findings: () => [], volumeCounts: () => [] });
  const flags = await Promise.all(
    COMMANDS.map(async (name) =>
      (await printed(name, "--help")).match(/(?<=^ {2})(-\w, )?--[\w-]+/gm).map((flag) => `${name} ${flag}`),
    ),
  );
  const groups = {
    export: Object.keys(library),
    flag: flags.flat(),
    exit: Object.entries({ ...Exit, ...VERDICT_EXITS }).map((entry) => entry.join(" ")),
    code: FINDING_CODES,
    ground: GROUNDS,
    repair: REPAIRS,
    metric: scraped.match(/(?<=^# TYPE ).*/gm),
    report: fieldsOf(JSON.parse(read("schema/report.schema.json")), ""),
    annotation: Object.values(ANNOTATION),
    taint: [`${OWN_TAINT.key}=${OWN_TAINT.value}`],
    name: [attacherFinalizer("a.b"), attacherLeaseName("a.b")],
  };
  const lines = Object.entries(groups).flatMap(([kind, names]) => names.map((name) => `${kind} ${name}`));
  await expect(`${lines.sort().join("\n")}\n`).toMatchFileSnapshot("../../schema/interfaces.txt");
});

test("docs/records.md names every annotation", () => {
  expect(Object.values(ANNOTATION).filter((name) => !read("docs/records.md").includes(`\`${name}`))).toEqual([]);
});

test.each(COMMANDS)("the help of %s has an example of it", async (name) => {
  expect(await printed(name, "--help")).toMatch(new RegExp(`^Examples?:\n[^]*mooring ${name}\\b`, "m"));
});

test.each([
  ["d", "doctor drain dump demo"],
  ["guard --dr", "--dry-run --drivers"],
  ["doctor -o ''", "text json html"],
  ["repair --cloud a", "aws azure"],
  ["doctor -f ''", ""],
  ["completion z", "zsh"],
])("bash completes mooring %s", async (line, words) => {
  const ask = `COMP_WORDS=(mooring ${line}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _mooring; echo "\${COMPREPLY[@]}"`;
  expect(execFileSync("bash", { input: `${await printed("completion", "bash")}${ask}`, encoding: "utf8" }).trim()).toBe(
    words,
  );
});
