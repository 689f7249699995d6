import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { EVERY_NODE_BY_NAME, type Mapping } from "../../src/adapters/fence-agent/mapping.ts";
import { UNDESCRIBED } from "../../src/adapters/fence-agent/metadata.ts";
import { openFenceAgent } from "../../src/adapters/fence-agent/provider.ts";
import { scratchDirectory } from "../lab/processes.ts";
import { surroundings } from "./rig.ts";

export function scratch() {
  const { path, remove } = scratchDirectory();
  onTestFinished(remove);
  return path;
}

export function startFence(
  program: string,
  mapping: Mapping = EVERY_NODE_BY_NAME,
  machinesNeverSuspend = true,
  metadata = UNDESCRIBED,
) {
  const provider = openFenceAgent({ program, metadata, mapping, machinesNeverSuspend }, surroundings());
  onTestFinished(() => provider.close());
  return provider;
}

/** An agent for what real ones do not do on demand. The script has its input in $input, and its own folder in $here. */
export function scriptedAgent(script: string) {
  const here = scratch();
  const program = join(here, "fence_scripted");
  writeFileSync(program, `#!/bin/sh\nhere=$(dirname "$0")\ninput=$(cat)\n${script}\n`, { mode: 0o755 });
  return { program, here };
}
