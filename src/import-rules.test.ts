import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../scripts/install.js";
import { folderWith } from "../test/support/http/rig.ts";

const CONFIG = join(ROOT, ".dependency-cruiser.cjs");

/** The importing file's folder, what it imports, and the rule that must object, if any. */
const CASES = [
  ["src/core", "node:crypto", "core-is-pure"],
  ["src/core", "library", "core-is-pure"],
  ["src/core", "type src/util/x.ts", "core-is-pure"],
  ["src/core", "src/core/x.ts"],
  ["src/util", "src/core/x.ts", "util-knows-no-volumes"],
  ["src/controller/loop", "node:timers", "loop-uses-ports"],
  ["src/controller/loop", "src/adapters/kube/x.ts", "loop-uses-ports"],
  ["src/controller/loop", "src/core/x.ts"],
  ["src/controller/process", "src/adapters/kube/x.ts"],
  ["src/controller/process", "node:fs", "io-is-passed-in"],
  ["src/controller/process", "src/commands/drain/x.ts", "controller-points-inward"],
  ["src/adapters/kube", "node:http2", "io-is-passed-in"],
  ["src/adapters/kube", "src/adapters/kube/http/x.ts", "io-is-passed-in"],
  ["src/adapters/kube/http", "node:http2"],
  ["src/adapters/aws", "src/controller/ports/x.ts"],
  ["src/adapters/aws", "src/controller/loop/x.ts", "adapters-point-inward"],
  ["src/snapshot", "src/commands/doctor/x.ts", "snapshot-points-inward"],
  ["src/commands/drain", "node:timers", "io-is-passed-in"],
  ["src/commands/drain/view", "node:tty"],
  ["src/commands/agent", "node:fs", "io-is-passed-in"],
  ["src/commands/drain", "src/commands/doctor/x.ts", "commands-stand-alone"],
  ["src/commands/doctor", "src/commands/doctor/x.ts"],
  ["src/commands/doctor", "src/commands/shared/x.ts"],
  ["src/commands/doctor", "src/cli/x.ts", "commands-stand-alone"],
  ["src/commands/doctor", "src/sim/x.ts", "commands-stand-alone"],
  ["src/commands/demo", "src/sim/x.ts"],
  ["src/commands/demo", "src/commands/doctor/x.ts", "only-demo-has-the-simulator"],
  ["src/cli", "test/lab/x.ts", "entry-points-start-commands"],
  ["src/sim/world", "src/core/x.ts", "fakes-decide-for-themselves"],
  ["src/sim/checks", "src/controller/loop/x.ts", "fakes-decide-for-themselves"],
  ["test/lab", "src/core/x.ts", "fakes-decide-for-themselves"],
  ["test/lab", "src/core/attachment/calls.ts"],
  ["src/sim/world", "type src/core/x.ts"],
  ["src/sim/world", "src/controller/process/run.ts", "only-the-runner-starts-the-product"],
  ["src/sim/runner", "src/controller/process/run.ts"],
  ["src/cli", "src/cli/loop-a.ts"],
  ["src/cli", "absent-package", "no-unresolved"],
];

test("each import rule objects to what it should, and to nothing else", () => {
  const files = {
    "node_modules/library/index.js": "",
    "src/cli/loop-a.ts": 'import "./loop-b.ts";',
    "src/cli/loop-b.ts": 'import "./loop-a.ts";',
  };
  const expected = ["src/cli/loop-a.ts: no-cycles"];
  for (const [index, [folder, imported, rule]] of CASES.entries()) {
    const target = imported.replace("type ", "");
    const isFile = target.endsWith(".ts");
    if (isFile) files[target] ??= "export class X {}";
    const from = isFile ? "../".repeat(folder.split("/").length) + target : target;
    const file = `${folder}/case-${index}.ts`;
    files[file] = `import ${target === imported ? "" : "type "}{ X } from "${from}"; export type Y = X;`;
    if (rule) expected.push(`${file}: ${rule}`);
  }

  const cruiser = join(ROOT, "node_modules/dependency-cruiser/bin/dependency-cruise.mjs");
  const args = [cruiser, "src", "test", "--config", CONFIG, "--output-type", "json"];
  const { stdout } = spawnSync(process.execPath, args, { cwd: folderWith(files), encoding: "utf8" });
  const { violations } = JSON.parse(stdout).summary;
  expect(violations.map(({ from, rule }) => `${from}: ${rule.name}`).sort()).toEqual(expected.sort());

  const rules = createRequire(import.meta.url)(CONFIG).forbidden.map(({ name }) => name);
  expect(new Set(violations.map(({ rule }) => rule.name))).toEqual(new Set(rules));
});
