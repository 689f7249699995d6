import { execFileSync } from "node:child_process";
import { stripVTControlCharacters } from "node:util";
import { describe, expect, test } from "vitest";
import { attaching, HEALTHY, otherDisk, record, waiter } from "../../../../test/support/doctor/objects.ts";
import { diagnosed, examined } from "../../../../test/support/doctor/run.ts";
import { SCENES } from "../../../../test/support/doctor/scenes.ts";
import { claim, node, pv, uniqueName } from "../../../../test/support/objects.ts";
import { diagnosisOf } from "../../../snapshot/checks/diagnosis.ts";
import { screenOf } from "../../../util/screen.ts";
import { explain } from "../../explain/explanation.ts";
import { explanationAsText } from "../../explain/view.ts";
import { stepsOf } from "../../shared/stories.ts";
import { reportAsHtml } from "./html.ts";
import { reportAsJson } from "./json.ts";
import { fitToWindow, reportAsText } from "./terminal.ts";

const PLAIN = { width: 100, colour: false };

function volumes(amount, nodeOf, options = () => ({})) {
  return Array.from({ length: amount }, (_, at) => {
    const name = `data-${at}`;
    const disk = otherDisk(at);
    return [
      pv({ name, disk }),
      claim(name),
      record(nodeOf(at), { disk, pvName: name, ...options(at) }),
      waiter("node-b", { name, claimName: name }),
    ];
  }).flat();
}

test.each([
  [{ context: "prod", server: "https://api.example" }, "Cluster prod (https://api.example) at TIME"],
  [{ server: "https://10.0.0.1" }, "Cluster https://10.0.0.1 at TIME"],
  [{ context: "prod" }, "Dump of cluster prod at TIME"],
  [{}, "Dump at TIME. It names no cluster: commands use your context."],
])("every view of a healthy cluster at %j begins with its name and the time", async (address, words) => {
  const diagnosis = await diagnosed(HEALTHY, { address });
  const origin = words.replace("TIME", diagnosis.report.now);
  const explanation = explain({ kind: "claim", name: "data" }, undefined, await examined(HEALTHY, { address }));
  expect(reportAsText(diagnosis.report, PLAIN)).toBe(`${origin}\nNo volume is stuck (1 volume checked).\n`);
  expect(explanationAsText(explanation, PLAIN).split("\n")[0]).toBe(origin);
  expect(reportAsHtml(diagnosis)).toContain(`${origin}</p><h1>`);
});

test("on a pipe every scene fits 80 columns, however long the names", async () => {
  const address = { context: `arn:aws:eks:eu-west-1:0:cluster/${"c".repeat(60)}`, kubeconfig: "/it's".repeat(30) };
  const options = screenOf({}, {});
  const wordy = attaching(`see https://example.com/${"x".repeat(200)}`);
  for (const objects of [wordy, ...Object.values(SCENES).flatMap(({ failing }) => Object.values(failing))]) {
    const examination = await examined(objects, { address });
    const pods = [...examination.lookup.snapshot.objects.pods.keys()];
    const texts = [
      reportAsText(diagnosisOf(examination).report, options),
      ...pods.map((name) => explanationAsText(explain({ kind: "pod", name }, undefined, examination), options)),
    ];
    expect(texts.flatMap((text) => text.split("\n")).filter((line) => line.length > 80)).toEqual([]);
  }
});

test("many volumes with one cause are one story, but each has its finding and its drawing", async () => {
  const diagnosis = await diagnosed(volumes(30, () => "node-a"));
  const text = reportAsText(diagnosis.report, PLAIN);
  expect(diagnosis.report.findings.map(({ story }) => story)).toEqual(Array(30).fill(1));
  expect(text).toContain("30 stuck volumes, 1 cause, 30 pods affected");
  expect(text.match(/--node-is-off node-a/g)).toHaveLength(1);
  expect(text).toContain("and 22 more");
  expect(reportAsHtml(diagnosis).match(/class="chain"/g)).toHaveLength(30);
});

test("one error is one story whatever its IDs, and another error is another", async () => {
  const errorOf = (at) => (at === 0 ? "QuotaExceeded" : `UnauthorizedOperation for vol-${at}, request ${at}f3a`);
  const { report } = await diagnosed(
    volumes(
      4,
      () => "node-b",
      (at) => ({ attached: false, attachError: errorOf(at) }),
    ),
  );
  expect(report.findings.map(({ story }) => story)).toEqual([1, 2, 2, 2]);
});

test("a story's commands keep their order: the node is opened again after the last detach", async () => {
  const unused = volumes(2, () => "node-a").filter(({ resource }) => resource !== "pods");
  const { report } = await diagnosed([
    ...unused,
    node("node-a", { attached: [0, 1].map((at) => uniqueName(otherDisk(at))) }),
  ]);
  const verbs = stepsOf(report.findings).flatMap(({ commands }) => commands.map((command) => command.split(" ")[1]));
  expect(verbs).toEqual(["cordon", "delete", "delete", "uncordon"]);
});

test("volumes that need different steps are not told as one story", async () => {
  const unused = volumes(2, () => "node-a").filter(({ resource }) => resource !== "pods");
  const { report } = await diagnosed([...unused, node("node-a", { attached: [uniqueName(otherDisk(0))] })]);
  expect(report.findings.map(({ story }) => story)).toEqual([1, 2]);
});

test("past twenty causes, each code keeps examples and the rest get a line", async () => {
  const { report } = await diagnosed([...volumes(25, (at) => `gone-${at}`), ...attaching("failed")]);
  const text = reportAsText(report, PLAIN);
  expect(text.match(/^[a-z-]+(?= \(critical)/gm)).toEqual(["node-gone", "node-gone", "stuck-attach"]);
  expect(text).toMatch(/23 more causes.*\n( {2}- node-gone on gone-.*\n){20} +and 3 more\n$/);
});

test.each(Object.entries(SCENES))("the page for %s has the runbook's entry that it links to", async (code, scenes) => {
  const page = reportAsHtml(await diagnosed(Object.values(scenes.failing)[0]));
  const ids = page.match(/(?<= id=")[^"]+/g);
  expect(page).toContain(`<a href="#${code}">`);
  expect(page.match(/(?<=href=")[^"]+/g).filter((href) => !ids.includes(href.slice(1)))).toEqual([]);
  expect(page.split(`<h3 id="${code}">`)[1]).toMatch(/<strong>Do\.<\/strong>.*<strong>Avoid\./s);
});

test.each([0, 1, 2])("JSON in pieces is the usual JSON, with %i findings", async (amount) => {
  const { report } = await diagnosed(volumes(amount, () => "node-a"));
  expect([...reportAsJson(report, false)].join("")).toBe(`${JSON.stringify(report, undefined, 2)}\n`);
  expect([...reportAsJson(report, true)].join("")).toBe(`${JSON.stringify(report)}\n`);
});

test("prose fits a narrow window, and commands are broken only where a shell joins them", async () => {
  const { report } = await diagnosed([record("node-a", { nodeId: "i-0123456789abcdef0" }), waiter("node-b")]);
  const commands = report.findings[0].steps.flatMap((step) => step.commands);
  const lines = reportAsText(report, { width: 40, colour: false })
    .replace(/\\\n +/g, "")
    .split("\n");
  const trimmed = lines.map((line) => line.trim());
  expect(trimmed).toEqual(expect.arrayContaining(commands));
  expect(
    lines.filter((line, at) => line.length > 40 && trimmed[at].includes(" ") && !commands.includes(trimmed[at])),
  ).toEqual([]);
});

test("a watched view that is too tall shrinks to its causes", async () => {
  const { report } = await diagnosed(volumes(3, (at) => `gone-${at}`));
  const full = reportAsText(report, PLAIN);
  expect(fitToWindow(full, report, { columns: 100, rows: 200 }, {})).toBe(full);
  const short = fitToWindow(full, report, { columns: 100, rows: 24 }, {});
  expect(short.match(/^node-gone: /gm)).toHaveLength(3);
  expect(short.split("\n").length).toBeLessThanOrEqual(24);
});

test.each([
  [{ isTTY: true }, {}, true],
  [{ isTTY: true }, { NO_COLOR: "" }, true],
  [{ isTTY: true }, { NO_COLOR: "1" }, false],
  [{ isTTY: true }, { TERM: "dumb" }, false],
  [{}, {}, false],
])("colour for %j with %j: %s", (stream, env, colour) => {
  expect(screenOf(stream, env).colour).toBe(colour);
});

test("colour changes nothing but colour", async () => {
  const { report } = await diagnosed(attaching("failed"));
  const coloured = reportAsText(report, { ...PLAIN, colour: true });
  expect(coloured).not.toBe(reportAsText(report, PLAIN));
  expect(stripVTControlCharacters(coloured)).toBe(reportAsText(report, PLAIN));
});

describe("text from a cluster stays text", () => {
  const ODD = '<b>it\'s "$(echo x)"; \u001b[2J\u009b1m\u202e&amp;';
  const NAME = ODD.replaceAll(" ", "_");
  const objects = [
    node(NAME),
    waiter(NAME, { name: NAME }),
    record(NAME, { attached: false, attachError: `${ODD}\nsecond line` }),
  ];
  const setting = { without: ["csinodes"] };
  const hasControls = (text) => /[\p{Cc}\u202e]/u.test(text.replaceAll("\n", ""));

  test("in a terminal", async () => {
    const examination = await examined(objects, setting);
    const tree = explanationAsText(explain({ kind: "claim", name: "data" }, undefined, examination), PLAIN);
    for (const text of [reportAsText((await diagnosed(objects, setting)).report, PLAIN), tree]) {
      expect(text).toContain("\\u001b[2J");
      expect(hasControls(text)).toBe(false);
    }
  });

  test("in JSON", async () => {
    const { report } = await diagnosed(objects, setting);
    expect(hasControls([...reportAsJson(report, false)].join(""))).toBe(false);
    expect(JSON.parse([...reportAsJson(report, false)].join(""))).toEqual(report);
  });

  test("in a page, which also fetches and runs nothing", async () => {
    const page = reportAsHtml(await diagnosed(objects, setting));
    expect(page).toContain("&#60;b&#62;it&#39;s");
    expect(page).not.toMatch(/<b>it|&amp;|<script|src=|url\(|href="[^#]/);
    expect(hasControls(page)).toBe(false);
  });

  test("in a shell", async () => {
    const { report } = await diagnosed(objects, setting);
    const { commands } = report.findings[0].steps.at(-1);
    const input = `kubectl() { printf '%s\\n' "$@"; }\n${commands.join("\n")}`;
    const words = execFileSync("sh", { input, encoding: "utf8" }).trimEnd().split("\n");
    expect(words).toEqual(["cordon", NAME, "-n", "default", "delete", "pod", NAME]);
  });
});
