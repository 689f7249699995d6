import { systemClock } from "../../../adapters/clock.ts";
import { ApiClient } from "../../../adapters/kube/client.ts";
import { POD_LIST } from "../../../adapters/kube/http/pod-list.ts";
import { UNREAD_WITH_TOPOLOGY } from "../../../adapters/kube/unread.ts";
import { screenOf } from "../../../util/screen.ts";
import { UsageError } from "../../../util/usage-error.ts";
import { withConnections } from "../../shared/connect.ts";
import { VERDICT_EXITS } from "../../shared/exit.ts";
import { providerSettings } from "../../shared/flags.ts";
import { keepHeapSmall } from "../../shared/heap.ts";
import { type Io, toJson, warningsTo } from "../../shared/output.ts";
import { runOptions } from "../options.ts";
import { type CheckFlags, type Mode, onlyOf } from "./flags.ts";
import { inquire } from "./inquiry.ts";
import type { CheckReport } from "./report.ts";
import { reportAsText } from "./view.ts";

const EXITS: Readonly<Record<CheckReport["verdict"], number>> = {
  covered: VERDICT_EXITS.healthy,
  uncovered: VERDICT_EXITS.stuck,
  unknown: VERDICT_EXITS.unknown,
};

/** Whatever a provider would log is in the report. */
const SILENT = warningsTo(() => {});

export async function check(flags: CheckFlags, io: Io): Promise<number> {
  const options = runOptions(modeOf(flags), flags, io.env);
  const settings = providerSettings(flags);
  keepHeapSmall();
  return withConnections(async (connect) => {
    const provider = await connect.provider(settings, SILENT);
    const transport = await connect.cluster(flags, "check", {
      unread: UNREAD_WITH_TOPOLOGY,
      protobufLists: { pods: POD_LIST },
    });
    const client = new ApiClient({ transport, clock: systemClock, random: Math.random, rateLimit: options.rateLimit });
    const report = await inquire({ client, provider, options, attachesNatively: flags.nativeAttach === true });
    const isJson = flags.output === "json";
    io.out(isJson ? `${toJson(report, 2)}\n` : reportAsText(report, screenOf(process.stdout, io.env)));
    return EXITS[report.verdict];
  });
}

function modeOf(flags: CheckFlags): Mode {
  const given: Readonly<Record<string, unknown>> = flags;
  const givenOf = (mode: Mode): string | undefined =>
    onlyOf(mode)
      .find(([key]) => given[key] !== undefined)?.[1]
      .syntax.split(" ")[0];
  const mode = flags.mode ?? (givenOf("controller") ? "controller" : "guard");
  const foreign = givenOf(mode === "guard" ? "controller" : "guard");
  if (foreign) throw new UsageError(`${foreign} is not a flag of ${mode}; give the flags of guard or of controller`);
  return mode;
}
