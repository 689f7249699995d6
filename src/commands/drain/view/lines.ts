// A drain's events as lines. Those that kubectl also prints have its words and its streams, since scripts read them.
import { count, nameOf, namespaceOf, someOf, spanOf } from "../../../core/findings/text.ts";
import type { DrainEvent, DrainOptions, DrainResult, DrainVolume, NodeResult, RemainingVolume } from "../api.ts";

export interface Line {
  readonly to: "out" | "err";
  readonly text: string;
}

const out = (text: string): Line => ({ to: "out", text });
const err = (text: string): Line => ({ to: "err", text });
const SUFFIXES = { none: "", client: " (dry run)", server: " (server dry run)" };

/** Its claim where it has one, which is how people know it. */
export function volumeLabel({ claim, volume }: Pick<DrainVolume, "claim" | "volume">): string {
  return claim || volume.replace(/^kubernetes\.io\/csi\//, "");
}

function stayingLine(volume: DrainVolume): string {
  return `volume ${volumeLabel(volume)} stays, with ${volume.pods.join(", ")}`;
}

function remainingLines(remaining: readonly RemainingVolume[], inFull: boolean): readonly string[] {
  return remaining.flatMap((volume) => {
    const { reason, finding, phase } = volume;
    const lines = [`volume ${volumeLabel(volume)} (${phase}): ${reason}`];
    if (finding) lines.push(`  ${finding.code}${finding.suspected ? " (suspected)" : ""}: ${finding.summary}`);
    if (finding && inFull)
      lines.push(...[...finding.remedy.split("\n"), `See ${finding.runbook}`].map((line) => `    ${line}`));
    return lines;
  });
}

function planLines(
  { node, atOnce, groups, last, volumes }: DrainEvent & { type: "plan" },
  options: DrainOptions,
): readonly string[] {
  const labels = new Map(volumes.map((volume) => [volume.volume, volumeLabel(volume)]));
  const unexplained = volumes.filter(({ pods }) => pods.length === 0).map(volumeLabel);
  const steps = [
    ...(atOnce.length > 0 && !options.waitOnly ? [`at once: ${atOnce.join(", ")}`] : []),
    ...groups.map(
      ({ pods, volumes: its }, at) =>
        `move ${at + 1}: ${pods.join(", ")}, with ${its.map((one) => labels.get(one)).join(", ")}`,
    ),
    ...(unexplained.length > 0 ? [`also awaited, though no pod uses them: ${unexplained.join(", ")}`] : []),
    ...(last.length > 0 && !options.waitOnly ? [`last, as detaches depend on them: ${last.join(", ")}`] : []),
  ];
  return [`plan for node/${node}:`, ...(steps.length > 0 ? steps : ["nothing to do"]).map((step) => `  ${step}`)];
}

function endLines({ node, outcome, errors, pods, remaining, staying }: NodeResult, suffix: string): readonly Line[] {
  const notes = [
    ...staying.map(stayingLine),
    ...pods.flatMap(({ pod, outcome: its, reason }) =>
      its === "not-returning" ? `pod ${pod} is detached, not reattached: ${reason}` : [],
    ),
  ].map(err);
  if (outcome === "drained" || outcome === "planned") return [...notes, out(`node/${node} drained${suffix}`)];
  const pending = outcome === "refused" || suffix !== "" ? [] : pods.filter((pod) => pod.onNode);
  const error = errors.length > 1 ? `[${errors.join(", ")}]` : errors.join();
  const lines = [
    ...(pending.length > 0 ? [`There are pending pods in node "${node}" when an error occurred: ${error}`] : []),
    ...pending.map(({ pod }) => `pod/${nameOf(pod)}`),
    ...(remaining.length > 0
      ? [`These volumes have not left node "${node}", so its machine is not safe to delete:`]
      : []),
    ...remainingLines(remaining, true),
    `error: unable to drain node "${node}" due to error: ${error}, continuing command...`,
  ];
  return [...notes, ...lines.map(err)];
}

export function linesOf(event: DrainEvent, options: DrainOptions): readonly Line[] {
  const suffix = SUFFIXES[options.dryRun ?? "none"];
  switch (event.type) {
    case "cordoned":
      return [out(`node/${event.node} ${event.already ? "already " : ""}cordoned${suffix}`)];
    case "warning":
      return [err(`Warning: ${event.message}`)];
    case "plan":
      return suffix === "" ? [] : planLines(event, options).map(out);
    case "evicting":
      return options.disableEviction && suffix === ""
        ? []
        : [out(`${options.disableEviction ? "deleting" : "evicting"} pod ${event.pod}${suffix}`)];
    case "blocked": {
      const when = event.retryMs > 0 ? `will retry after ${spanOf(event.retryMs)}` : "will retry when that changes";
      const pod = `pods/"${nameOf(event.pod)}" -n "${namespaceOf(event.pod)}"`;
      return [err(`error when evicting ${pod} (${when}): ${event.message}`)];
    }
    case "gone":
      return [out(`pod/${nameOf(event.pod)} ${event.how === "evicted" ? "evicted" : "deleted"}`)];
    case "skipped":
      return [
        out(
          `pod "${nameOf(event.pod)}" has DeletionTimestamp older than ${options.skipWaitForDeleteTimeoutSeconds} seconds, skipping`,
        ),
      ];
    case "volume":
      return event.phase === "staying" || event.phase === "waiting"
        ? []
        : [err(`volume ${volumeLabel(event)} ${event.phase}`)];
    case "waiting": {
      const moving = event.remaining.filter(({ phase, finding }) => phase !== "waiting" || finding);
      const what = event.pods.length > 0 ? ` for ${event.pods.length} pod(s), from ${event.pods[0]}` : "";
      return [`node/${event.node} is still waiting${what}`, ...remainingLines(moving, false)].map(err);
    }
    case "finished":
      return endLines(event, suffix);
  }
}

/** What is left on a node, which "drained" alone would hide. */
function whatStays({ node, outcome, staying, localClaims, pods }: NodeResult): readonly string[] {
  const left = outcome === "drained" ? pods.filter(({ onNode }) => onNode).map(({ pod }) => pod) : [];
  const parts = [
    ...staying.map((volume) => `volume ${volumeLabel(volume)}, with ${volume.pods.join(", ")}`),
    ...(localClaims.length > 0 ? [`the only copy of ${localClaims.join(", ")}`] : []),
    ...(left.length > 0 ? [`${count(left.length, "pod")}: ${someOf(left)}`] : []),
  ];
  return parts.length > 0 ? [`node/${node} keeps ${parts.join("; ")}`] : [];
}

export function closingLines({ nodes }: DrainResult): readonly Line[] {
  const pending = nodes.filter(({ errors }) => errors.length > 0);
  if (pending.length === 0) {
    const stays = nodes.flatMap(whatStays);
    return stays.length > 0 ? [out(stays.join("; "))] : [];
  }
  const lines = [...pending.map(({ node }) => ` ${node}`), ...pending.flatMap(({ errors }) => errors)];
  return ["There are pending nodes to be drained:", ...lines].map(err);
}
