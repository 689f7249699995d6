import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { afterAll, expect, test } from "vitest";
import { playDemo } from "../demo/index.ts";
import { simulate } from "../runner/command.ts";
import { runStory } from "../runner/run-story.ts";
import { generateStory } from "../story/generate.ts";
import { shrink } from "../story/shrink.ts";
import { PLANTED_BUGS, type PlantedBug } from "./bugs.ts";

const ENTRY = {
  contents:
    'export { run as product } from "./controller/process/run.ts"; export { runDrain as drain } from "./commands/drain/drain.ts";',
  resolveDir: fileURLToPath(new URL("../..", import.meta.url)),
};
const MAX_RUNS = 3_000;
const RETIMINGS = 20;
// With HUNT=1 each search starts afresh, prints how many runs it took and stores its story, shrunk.
const isHunting = process.env.HUNT === "1";

const folder = mkdtempSync(join(tmpdir(), "mooring-planted-"));
let builds = 0;
afterAll(() => rmSync(folder, { recursive: true }));

/** Matches however the formatter has broken the lines. */
const asPattern = (text: string) => new RegExp(text.replace(/[^\w\s]/g, "\\$&").replace(/\s+/g, "\\s+"), "g");

async function buildWith({ name, edits }: Pick<PlantedBug, "name" | "edits">) {
  const matches = edits.map(() => 0);
  const rewrite = ({ path }) => {
    let contents = readFileSync(path, "utf8");
    edits.forEach(([find, replacement], index) => {
      matches[index] += contents.match(asPattern(find))?.length ?? 0;
      contents = contents.replace(asPattern(find), replacement);
    });
    return { contents, loader: "ts" as const };
  };
  const outfile = join(folder, `${builds++}.cjs`);
  const plugins = [{ name: "plant", setup: (bundler) => bundler.onLoad({ filter: /\.ts$/ }, rewrite) }];
  await build({ stdin: ENTRY, bundle: true, platform: "node", outfile, plugins, logLevel: "error" });
  const stale = matches.findIndex((count) => count !== 1);
  if (stale >= 0) throw new Error(`"${name}" no longer applies: found ${matches[stale]} of: ${edits[stale][0]}`);
  return createRequire(import.meta.url)(outfile);
}

const bugOf = (incident: string) => PLANTED_BUGS.find(({ name }) => name.startsWith(`${incident}:`));

const storyFileOf = ({ name }: PlantedBug) =>
  new URL(`stories/${name.toLowerCase().replace(/\W+/g, "-")}.json`, import.meta.url);

/** A breach counts only if the real product plays the same story cleanly, and a thrown error is a bad edit. */
async function catches(story, planted, { breaks }: PlantedBug) {
  const { breach } = await runStory(story, planted);
  if (breach?.rule === "crash") throw new Error(breach.text);
  return breach?.rule.startsWith(breaks) && !(await runStory(story)).breach ? breach : undefined;
}

function* randomStories() {
  for (let seed = 1; seed <= MAX_RUNS; seed++) yield generateStory(seed);
}

/** A stored story outlives changes to the generator. A change to the world may shift its timings, so others are tried. */
function* likelyStories(bug: PlantedBug) {
  if (existsSync(storyFileOf(bug))) {
    const story = JSON.parse(readFileSync(storyFileOf(bug), "utf8"));
    for (let shift = 0; shift < RETIMINGS; shift++) yield { ...story, seed: story.seed + shift };
  }
  process.stderr.write(`No stored story catches "${bug.name}", so it is hunted. HUNT=1 stores a new one.\n`);
  yield* randomStories();
}

async function hunt(planted, bug: PlantedBug, stories) {
  for (const story of stories) {
    const breach = await catches(story, planted, bug);
    if (breach) return { story, breach };
  }
  return undefined;
}

test.each(PLANTED_BUGS.map((bug) => [bug.name, bug] as const))(
  "the simulator catches: %s",
  { timeout: 900_000 },
  async (name, bug) => {
    const planted = await buildWith(bug);
    const caught = await hunt(planted, bug, isHunting ? randomStories() : likelyStories(bug));
    expect(caught).toBeDefined();
    if (!isHunting) return;
    process.stdout.write(`| ${name} | ${caught.breach.rule} | ${caught.story.seed} |\n`);
    const shrunk = await shrink(caught.story, async (story) => (await catches(story, planted, bug)) !== undefined);
    writeFileSync(storyFileOf(bug), JSON.stringify(shrunk));
  },
);

test("an edit that no longer fits the source fails loudly", async () => {
  await expect(buildWith({ name: "stale", edits: [["no such code", ""]] })).rejects.toThrow(/no longer applies/);
});

test.each(["late-attach", "restart-mid-move", "stuck-unmount", "node-gone", "hasty-drain"])(
  "the demo fails with the original %s bug",
  async (incident) => {
    const lines = [];
    expect(await playDemo(incident, (line) => lines.push(line), await buildWith(bugOf(incident)))).toBe(false);
    expect(lines.join("\n")).toMatch(/NOT TRUE[\s\S]*FAILED/);
  },
);

test("a breach exits 1 with its seed and a shorter story that breaks the same rule", async () => {
  const bug = bugOf("late-attach");
  const { product } = await buildWith(bug);
  const { story, breach } = await hunt({ product }, bug, randomStories());
  const { seed } = story;
  let output = "";
  const streams = { result: (text) => (output += `${text}\n`), progress: () => {} };
  expect(await simulate(["--seed", String(seed)], streams, { product })).toBe(1);
  expect(output).toContain(`Seed ${seed} breaks ${breach.rule}`);

  const pasted = new Function(`return ${/^\{$[\s\S]*^\}$/m.exec(output)[0]}`)();
  expect(pasted.steps.length).toBeLessThan(generateStory(seed).steps.length);
  expect((await runStory(pasted, { product })).breach?.rule).toBe(breach.rule);
});

test("--keep-going plays on past a breach, and names every seed that has one", async () => {
  const { product } = await buildWith(
    PLANTED_BUGS.find(({ name }) => name === "the attach call comes before the finalizer"),
  );
  const broken = [];
  for (let seed = 1; broken.length < 2; seed++)
    if ((await runStory(generateStory(seed), { product })).breach) broken.push(seed);
  let output = "";
  const streams = { result: (text) => (output += `${text}\n`), progress: () => {} };
  expect(await simulate(["--seed=1", `--runs=${broken[1]}`, "--keep-going"], streams, { product })).toBe(1);
  expect(output.match(/^Shrunk story/gm)).toHaveLength(2);
  expect(output).toContain(`Breaches in seeds 1 to ${broken[1]}: ${broken.join(", ")};`);
});
