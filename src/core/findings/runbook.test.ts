// In docs/runbook.md, each entry's first paragraph is written by hand and the rest comes from the catalogue.
// To update the page: npm test -- --project unit runbook -u

import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { examined } from "../../../test/support/doctor/run.ts";
import { SCENES } from "../../../test/support/doctor/scenes.ts";
import { CATALOGUE } from "./catalogue.ts";
import { FINDING_CODES } from "./finding.ts";

const PAGE = "../../../docs/runbook.md";
/** Longer commands, and a cloud's, are left to `mooring explain`. */
const SHOWN = /^(mooring repair|kubectl (taint|annotate|delete)) .{0,120}$/;

function general(text) {
  const names = text.replace(/node-[ab]\b/g, "NODE").replace(/csi-[0-9a-f]{64}/g, "NAME");
  return names.replace("--volume data", "--volume PV").replace("--cloud aws", "--cloud CLOUD");
}

/** As doctor words the code's first scene. What an agent would say takes the place of the scene's made-up report. */
async function entryOf(code, page) {
  const [found] = (await examined(Object.values(SCENES[code].failing)[0])).problems;
  const { summary, steps, unsafe } = CATALOGUE[code].words({ ...found, fromAgent: undefined });
  const meaning = new RegExp(`^### ${code}\n\n(.+)`, "m").exec(page)?.[1] ?? general(summary);
  const remedy = steps
    .filter(({ inBrief }) => inBrief !== "nothing")
    .map(({ text, commands: [command = ""] }) =>
      SHOWN.test(command) ? `${text} \`${command}\`.` : text.replace(/:$/, "."),
    );
  return `### ${code}\n\n${meaning}\n\n**Do.** ${general(remedy.join(" "))}\n\n**Avoid.** ${unsafe}\n\n`;
}

test("the runbook has every code's entry as the catalogue words it, in order, and no other", async () => {
  const page = readFileSync(new URL(PAGE, import.meta.url), "utf8");
  const entries = await Promise.all(FINDING_CODES.map((code) => entryOf(code, page)));
  const updated = page.replace(/^### [\s\S]*?(?=^## )/m, () => entries.join(""));
  expect(updated.match(/^### /gm)).toHaveLength(FINDING_CODES.length);
  await expect(updated).toMatchFileSnapshot(PAGE);
});
