import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";
import { describe, expect, test } from "vitest";
import { attaching, waiter } from "../../../test/support/doctor/objects.ts";
import { diagnosed } from "../../../test/support/doctor/run.ts";
import { SCENES } from "../../../test/support/doctor/scenes.ts";
import { attachment, holder, pod } from "../../../test/support/objects.ts";
import { FINDING_CODES } from "../../core/findings/finding.ts";
import { SNAPSHOT_RESOURCES } from "../../snapshot/sink.ts";
import { reportAsHtml } from "./view/html.ts";
import { reportAsJson } from "./view/json.ts";
import { reportAsText } from "./view/terminal.ts";

const read = (path) => readFileSync(new URL(`../../../${path}`, import.meta.url), "utf8");

/** Readers must allow fields that are added later, but we must not print one that the schema lacks. */
const closed = (_key, value) => (value?.type === "object" ? { ...value, additionalProperties: false } : value);
const validate = new Ajv2020({ strict: true }).compile(JSON.parse(read("schema/report.schema.json"), closed));

describe.each(FINDING_CODES)("%s", (code) => {
  test.each(Object.entries(SCENES[code].failing))("is found when %s", async (_name, objects) => {
    const diagnosis = await diagnosed(objects);
    const { report } = diagnosis;
    expect(report.findings.map((finding) => finding.code)).toEqual([code]);
    expect(report.verdict).toBe("stuck");
    expect(validate(JSON.parse([...reportAsJson(report, false)].join(""))), JSON.stringify(validate.errors)).toBe(true);
    const html = reportAsHtml(diagnosis);
    expect(html).toContain('class="link broken"');
    expect(reportAsText(report, { width: 80, colour: false }) + html).not.toMatch(/undefined|NaN|Infinity|\[object/);
  });

  test.each(Object.entries(SCENES[code].alike))("is not found for %s", async (_name, scene) => {
    const { report } = await diagnosed(scene.objects ?? scene);
    expect(report.findings.map((finding) => finding.code)).toEqual(scene.is ? [scene.is] : []);
    expect(report.verdict).toBe(scene.is ? "stuck" : "healthy");
  });

  test("has scenes of both kinds", () => {
    expect(Object.keys(SCENES[code].failing)).not.toEqual([]);
    expect(Object.keys(SCENES[code].alike)).not.toEqual([]);
  });
});

const failing = Object.values(SCENES).flatMap((scenes) => Object.values(scenes.failing));

test("every command is one that a shell can read", async () => {
  const reports = await Promise.all(failing.map((objects) => diagnosed(objects)));
  const commands = reports.flatMap(({ report }) => report.findings[0].steps.flatMap((step) => step.commands));
  expect(commands.length).toBeGreaterThan(failing.length);
  execFileSync("sh", ["-n"], { input: commands.join("\n") });
});

test.each(SNAPSHOT_RESOURCES)(
  "without %s, no scene gives a report that breaks the schema or its sentences",
  async (kind) => {
    for (const objects of failing) {
      const { report } = await diagnosed(objects, { without: [kind] });
      expect(validate(report), JSON.stringify(validate.errors)).toBe(true);
      expect(JSON.stringify(report)).not.toMatch(/undefined|NaN|Infinity/);
    }
  },
);

test("the order in which objects are read changes nothing", async () => {
  const objects = [...attaching("AttachmentLimitExceeded"), waiter("node-b", { name: "another" })];
  expect((await diagnosed(objects.toReversed())).report).toEqual((await diagnosed(objects)).report);
});

test("pods that return during a forced detach are to be moved, and the record left alone", async () => {
  const forced = attachment("node-a", { deletedMinutesAgo: 10, annotations: { "mooring/released": "timer boot-1" } });
  const { findings } = (await diagnosed([holder({ attached: [] }), forced, pod("node-a")])).report;
  expect(findings).toMatchObject([
    { code: "stuck-detach", steps: [{ commands: ["kubectl cordon node-a", expect.any(String)] }] },
  ]);
});
