// Checks a drain's options and fills in their defaults.

import { parseSelector, type Selector } from "../../core/facts/labels.ts";
import { DrainError, type DrainOptions } from "./api.ts";

export const DRAIN_DEFAULTS = {
  force: false,
  ignoreDaemonSets: false,
  deleteEmptyDirData: false,
  ignoreLocalVolumes: false,
  disableEviction: false,
  gracePeriodSeconds: -1,
  skipWaitForDeleteTimeoutSeconds: 0,
  chunkSize: 500,
  dryRun: "none",
  timeoutMs: 0,
  maxMoves: 1,
  waitFor: "attached",
  replacementTimeoutMs: 120_000,
  deadlineMs: 0,
  waitOnly: false,
  ignoreNotFound: false,
} as const;

type Settings = { readonly [Name in keyof typeof DRAIN_DEFAULTS]: NonNullable<DrainOptions[Name]> };

export interface DrainRequest extends Settings {
  readonly nodes: readonly string[];
  readonly selectsNode: Selector | undefined;
  readonly selectsPod: Selector;
}

const CHOICES: Partial<Record<keyof Settings, readonly unknown[]>> = {
  dryRun: ["none", "client", "server"],
  waitFor: ["detached", "attached", "ready"],
};
/** kubectl takes any negative grace period for the pod's own, and any negative time for none. */
const MAY_BE_NEGATIVE: readonly string[] = ["gracePeriodSeconds", "skipWaitForDeleteTimeoutSeconds"];

/** Callers in JavaScript have no compiler, and a misread option here evicts a database. */
function checked(name: keyof Settings, value: unknown): unknown {
  const choices = CHOICES[name];
  const kind = typeof DRAIN_DEFAULTS[name];
  const least = name === "maxMoves" ? 1 : MAY_BE_NEGATIVE.includes(name) ? Number.NEGATIVE_INFINITY : 0;
  const isNumber = typeof value === "number" && value >= least && (name.endsWith("Ms") || Number.isInteger(value));
  if (choices ? choices.includes(value) : kind === "number" ? isNumber : typeof value === kind) return value;
  const number = `a ${name.endsWith("Ms") ? "" : "whole "}number${Number.isFinite(least) ? ` from ${least}` : ""}`;
  throw new DrainError(`${name} must be ${choices?.join(" or ") ?? (kind === "number" ? number : "true or false")}`);
}

function selectorOf(text: unknown): Selector {
  const selector = typeof text === "string" ? parseSelector(text) : undefined;
  if (selector) return selector;
  throw new DrainError(`${JSON.stringify(text)} is no label selector; give one such as 'pool=db,zone in (a,b),!spot'`);
}

export function requestOf(options: DrainOptions): DrainRequest {
  const { nodes = [], selector = "", podSelector = "" } = options;
  if (!Array.isArray(nodes) || !nodes.every((name) => typeof name === "string" && name !== ""))
    throw new DrainError("nodes must be a list of names");
  const hasSelector = typeof selector !== "string" || selector.trim() !== "";
  if (nodes.length > 0 && hasSelector) throw new DrainError("cannot specify both a node name and a --selector option");
  if (nodes.length === 0 && !hasSelector) throw new DrainError("name a node to drain, or choose some with --selector");
  if (options.ignoreNotFound && !options.waitOnly) throw new DrainError("--ignore-not-found needs --wait-only");
  const names = Object.keys(DRAIN_DEFAULTS) as (keyof Settings)[];
  const settings = Object.fromEntries(
    names.map((name) => [name, checked(name, options[name] ?? DRAIN_DEFAULTS[name])]),
  );
  return {
    ...(settings as Settings),
    nodes: [...new Set(nodes.map((name) => name.replace(/^(nodes?|no)\//, "")))],
    selectsNode: hasSelector ? selectorOf(selector) : undefined,
    selectsPod: selectorOf(podSelector),
  };
}
