import { createInterface } from "node:readline";
import { systemClock } from "../../adapters/clock.ts";
import { HttpTransport } from "../../adapters/kube/http/http-transport.ts";
import { loadClusterAccess } from "../../adapters/kube/http/kubeconfig.ts";
import { SetupError } from "../../adapters/kube/http/setup-error.ts";
import type { Log } from "../../util/log.ts";
import { escapeControls } from "../../util/text.ts";
import { UsageError } from "../../util/usage-error.ts";
import { VERSION } from "../../util/version.ts";
import { providerSettings } from "../shared/cloud-flags.ts";
import { Exit } from "../shared/exit.ts";
import { openProvider } from "../shared/open-provider.ts";
import type { RepairFlags } from "./flags.ts";
import { PassError } from "./pass.ts";
import { type Dialogue, type RepairRequest, repair as runRepair } from "./repair.ts";

type Write = (text: string) => void;

export async function repair(flags: RepairFlags, out: Write, err: Write): Promise<number> {
  const dialogue: Dialogue = {
    say: (line) => out(`${escapeControls(line)}\n`),
    note: (line) => err(`${escapeControls(line)}\n`),
    // Whoever cannot see the list of repairs must not be asked to approve it.
    ask: process.stdin.isTTY && process.stdout.isTTY ? ask : undefined,
  };
  try {
    const { kubeconfig, context } = flags;
    const log = warningsTo(dialogue);
    const settings = providerSettings(flags);
    const access = loadClusterAccess({ kubeconfig, context, env: process.env });
    const api = new HttpTransport(access, { userAgent: `mooring/${VERSION} (repair)` });
    const provider = settings && (await openProvider(settings, log));
    const world = { clock: systemClock, random: Math.random, api, drivers: [], provider, log };
    return (await runRepair(requestOf(flags), world, dialogue)) ? Exit.ok : Exit.failed;
  } catch (error) {
    throw error instanceof PassError || error instanceof SetupError ? new UsageError(error.message) : error;
  }
}

function requestOf(flags: RepairFlags): RepairRequest {
  const { dryRun = false, yes = false, liftTaints = false, freeOrphans = false, volume, node, nodeIsOff } = flags;
  const removeReports = flags.removeReports ?? false;
  return { dryRun, yes, liftTaints, removeReports, freeOrphans, volume, node, nodeIsOff, waitMs: flags.wait };
}

/** Findings and failed repairs are part of the dialogue already. The rest, such as a missing permission, is said once. */
function warningsTo(dialogue: Dialogue): Log {
  const said = new Set(["finding", "action failed"]);
  const ignore = (): void => undefined;
  const warn: Log["warn"] = (_fields, message) => {
    if (!said.has(message)) dialogue.note(`mooring: ${message}`);
    said.add(message);
  };
  return { debug: ignore, info: ignore, warn, error: warn };
}

/** Anything but yes is no, and so are Ctrl-C and Ctrl-D. */
function ask(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  return new Promise((resolve) => {
    const withoutAnswer = (): void => {
      process.stdout.write("\n");
      resolve(false);
    };
    terminal.once("close", withoutAnswer);
    terminal.question(question, (answer) => {
      terminal.off("close", withoutAnswer).close();
      resolve(/^y(es)?$/i.test(answer.trim()));
    });
  });
}
