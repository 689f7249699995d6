import { setTimeout as sleep } from "node:timers/promises";
import { count } from "../../core/findings/text.ts";
import { type Diagnosis, diagnosisOf } from "../../snapshot/checks/diagnosis.ts";
import type { Report } from "../../snapshot/checks/report.ts";
import { FirstSeen, look, SECOND_LOOK_MS, type Source } from "../../snapshot/look.ts";
import { ReadError } from "../../snapshot/sink.ts";
import { screenOf } from "../../util/screen.ts";
import { UsageError } from "../../util/usage-error.ts";
import { VERDICT_EXITS } from "../shared/exit.ts";
import { type Io, say } from "../shared/output.ts";
import { withSource } from "../shared/source.ts";
import type { DoctorFlags } from "./flags.ts";
import { reportAsJson } from "./view/json.ts";
import { fitToWindow, reportAsText } from "./view/terminal.ts";

const WATCH_PAUSE_MS = 5_000;
/** Each look lists everything, so the pause is at least this many times as long as the last look took. */
const WATCH_REST = 5;
const HOME_AND_CLEAR = "\u001b[H\u001b[J";

export async function doctor(flags: DoctorFlags, io: Io): Promise<number> {
  if (flags.watch && flags.output === "html")
    throw new UsageError("--watch cannot keep a page current; use -o text or json");
  return withSource(flags, io, async (source) => {
    if (flags.watch) return watch(source, flags, io);
    const diagnosis = flags.filename ? diagnosisOf(await look(source)) : await lookLive(source, io, new FirstSeen());
    // Only a page needs the runbook and its parser.
    if (flags.output === "html") io.out((await import("./view/html.ts")).reportAsHtml(diagnosis));
    else for (const piece of render(diagnosis, flags)) io.out(piece);
    return VERDICT_EXITS[diagnosis.report.verdict];
  });
}

function render(diagnosis: Diagnosis, { output, watch }: DoctorFlags): Iterable<string> {
  if (output === "json") return reportAsJson(diagnosis.report, watch);
  return [reportAsText(diagnosis.report, screenOf(process.stdout, process.env))];
}

async function lookAndDiagnose(source: Source, firstSeen: FirstSeen): Promise<[Diagnosis, undated: number]> {
  const examination = await look(source);
  const lasting = firstSeen.lasting(examination, performance.now());
  return [diagnosisOf(examination, lasting), examination.problems.length - lasting.length];
}

/** Looks a second time if some state has no timestamp, to tell a stuck volume from one that is moving. */
async function lookLive(source: Source, io: Io, firstSeen: FirstSeen): Promise<Diagnosis> {
  // In its own function the first look can be garbage-collected, which halves the memory on a large cluster.
  const lookOnce = async (): Promise<Diagnosis | number> => {
    const [diagnosis, undated] = await lookAndDiagnose(source, firstSeen);
    return undated > 0 ? undated : diagnosis;
  };
  const first = await lookOnce();
  if (typeof first !== "number") return first;
  say(io, `${count(first, "volume")} may only be in mid-change; looking again in ${SECOND_LOOK_MS / 1_000} s`);
  await sleep(SECOND_LOOK_MS + 10);
  return (await lookAndDiagnose(source, firstSeen))[0];
}

/** A report without its ages, which always change. It is printed again only when this differs. */
function contentOf({ verdict, unchecked, findings }: Report): string {
  return JSON.stringify([
    verdict,
    unchecked,
    findings.map(({ summary, volume, node, pods }) => [summary, volume, node, pods]),
  ]);
}

/** Ends on a signal, with the exit code of the last report. */
async function watch(source: Source, flags: DoctorFlags, io: Io): Promise<number> {
  const stopped = new Promise<undefined>((resolve) => {
    for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => resolve(undefined));
    process.stdout.once("error", () => resolve(undefined));
  });
  const redraws = flags.output === "text" && process.stdout.isTTY && process.env.TERM !== "dumb";
  const firstSeen = new FirstSeen();
  let exitCode: number = VERDICT_EXITS.unknown;
  let shown: string | undefined;
  for (;;) {
    const beganMs = performance.now();
    const isFirst = shown === undefined;
    try {
      // A state with no timestamp may be days old at the first look, so that looks twice. At a later one it is new.
      const looking = isFirst
        ? lookLive(source, io, firstSeen)
        : lookAndDiagnose(source, firstSeen).then(([one]) => one);
      const diagnosis = await Promise.race([looking, stopped]);
      if (!diagnosis) return exitCode;
      const { report } = diagnosis;
      const text = [...render(diagnosis, flags)].join("");
      if (redraws) io.out(HOME_AND_CLEAR + fitToWindow(text, report, process.stdout, process.env));
      else if (contentOf(report) !== shown) io.out(text);
      shown = contentOf(report);
      exitCode = VERDICT_EXITS[report.verdict];
    } catch (error) {
      if (!(error instanceof ReadError) || isFirst) throw error;
      if (shown !== error.message) say(io, `${error.message}; the report above is out of date, trying again`);
      shown = error.message;
      exitCode = VERDICT_EXITS.unknown;
    }
    const pauseMs = Math.max(WATCH_PAUSE_MS, isFirst ? 0 : (performance.now() - beganMs) * WATCH_REST);
    if (!(await Promise.race([sleep(pauseMs, true), stopped]))) return exitCode;
  }
}
