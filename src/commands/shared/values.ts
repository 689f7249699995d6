// Parsers of flags' values. Each takes the spelling of Go's flag package, and otherwise says what it expected.

import { isIPv6 } from "node:net";
import { InvalidArgumentError } from "commander";
import type { ObjectName } from "../../adapters/kube/transport.ts";
import { CLOUD_CHOICES, CLOUDS, type CloudName } from "../../core/evidence/clouds/names.ts";
import { parseSelector, type Selector } from "../../core/facts/labels.ts";

export function expected(what: string): never {
  throw new InvalidArgumentError(`Give ${what}.`);
}

const UNIT_MS: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  "\u00b5s": 1e-3,
  "\u03bcs": 1e-3,
  ms: 1,
  s: 1_000,
  m: 60_000,
  h: 3_600_000,
};
const DURATION_TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|[u\u00b5\u03bc]s|ms|s|m|h)/gy;
/** 2^63 nanoseconds, as in Go. */
const LONGEST_MS = 9_223_372_036_854;

/** In milliseconds. The packages that parse durations also take what Go refuses, such as a bare `90`. */
export function duration(text: string): number {
  const unsigned = text.replace(/^[+-]/, "");
  if (unsigned === "0") return 0;
  const terms = [...unsigned.matchAll(DURATION_TERM)];
  const ms = terms.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
  if (terms.length === 0 || terms.map(([term]) => term).join("") !== unsigned || ms > LONGEST_MS) {
    expected("a duration such as 500ms, 90s or 1h30m");
  }
  return text.startsWith("-") ? -ms : ms;
}

export function positiveDuration(text: string): number {
  const ms = duration(text);
  return ms >= 1 ? ms : expected("a duration of 1ms or more");
}

/** Zero is refused because it reads as "off" and would mean "at once". */
export function durationOrNever(text: string): number {
  if (text === "never") return Infinity;
  try {
    return positiveDuration(text);
  } catch {
    return expected("a duration above zero, such as 6m, or never");
  }
}

export function showDuration(ms: number): string {
  if (ms === Number.POSITIVE_INFINITY) return "never";
  if (ms % 60_000 === 0) return `${ms / 60_000}m`;
  return ms % 1_000 === 0 ? `${ms / 1_000}s` : `${ms}ms`;
}

/** `Date.parse` alone would take a time with no zone for a local one, and roll 31 February over. */
export function instant(text: string): number {
  const day = /^(\d{4}-\d\d-\d\d)T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/i.exec(text)?.[1];
  const ms = text === "now" ? Date.now() : day ? Date.parse(text) : Number.NaN;
  if (!Number.isNaN(ms) && (!day || new Date(day).toISOString().startsWith(day))) return ms;
  return expected("a time with its zone, such as 2026-03-01T14:05:00Z, or now");
}

export function boolean(text: string): boolean {
  if (/^(1|t|T|true|True|TRUE)$/.test(text)) return true;
  return /^(0|f|F|false|False|FALSE)$/.test(text) ? false : expected("true or false");
}

const MAX_INT32 = 2 ** 31 - 1;

export function integerFrom(least: number): (text: string) => number {
  return (text) => {
    const value = /^[+-]?\d+$/.test(text) ? Number(text) : Number.NaN;
    return value >= least && value <= MAX_INT32 ? value : expected(`a whole number from ${least} to ${MAX_INT32}`);
  };
}

export function decimal(text: string): number {
  return text.trim() !== "" && Number.isFinite(Number(text)) ? Number(text) : expected("a number");
}

export interface ListenAddress {
  /** Absent for every interface. */
  readonly host: string | undefined;
  readonly port: number;
}

/** Empty text, which charts pass for "none", gives false. */
export function listenAddress(text: string): ListenAddress | false {
  if (text === "") return false;
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([\w.-]*)):(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535 || (bracketed !== undefined && !isIPv6(bracketed))) {
    expected("an address such as :8080, 127.0.0.1:8080 or [::1]:8080");
  }
  return { host: bracketed ?? (plain || undefined), port: Number(port) };
}

export function metricsPath(text: string): string {
  const isPath = /^\/[!-~]*$/.test(text) && !/[?#]/.test(text);
  return isPath && !/^\/(healthz|readyz|healthz\/leader-election)$/.test(text)
    ? text
    : expected("a path that starts with / and is not a health check's");
}

export function isNamespace(text: string): boolean {
  return /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(text);
}

const OBJECT_NAME = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/;

export function nodeName(text: string): string {
  const name = text.replace(/^nodes?\//, "");
  return OBJECT_NAME.test(name) ? name : expected("the node's name as kubectl get nodes shows it");
}

export function objectName(text: string): ObjectName {
  const [namespace = "", name = "", ...rest] = text.split("/");
  const isWhole = isNamespace(namespace) && OBJECT_NAME.test(name) && rest.length === 0;
  return isWhole ? { namespace, name } : expected("a namespace and a name, such as mooring/mooring-pause");
}

export function namespace(text: string): string {
  return text === "" || isNamespace(text) ? text : expected("a namespace's name, such as kube-system");
}

const NAME = "[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?";
const LABEL = new RegExp(`^((?:[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?/)?${NAME}):(${NAME})?$`);

export function labels(text: string, earlier: Readonly<Record<string, string>> = {}): Record<string, string> {
  const pairs = text.split(",").map((item) => {
    const [, key, value = ""] = LABEL.exec(item) ?? expected("Kubernetes labels as key:value,key:value");
    return [key, value];
  });
  return { ...earlier, ...Object.fromEntries(pairs) };
}

export function featureGates(text: string): string {
  for (const gate of text.split(",").filter((each) => each !== "")) {
    boolean(/^\s*\w+\s*=\s*(\S+)\s*$/.exec(gate)?.[1] ?? expected("gates as Name=true,Other=false"));
  }
  return text;
}

export function repeated(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text];
}

/** A list in one flag would match no driver, and so protect none. */
export function driverNames(text: string, earlier: readonly string[] = []): string[] {
  return /^[\w.-]{1,63}$/.test(text) ? [...earlier, text] : expected("one driver's name, and repeat the flag for more");
}

export function labelSelector(text: string): Selector {
  return parseSelector(text) ?? expected("a label selector as for kubectl -l, such as 'pool=db,zone in (a,b),!spot'");
}

export function cloudName(text: string): CloudName {
  return CLOUDS.find((name) => name === text) ?? expected(CLOUD_CHOICES);
}

export function clusterId(text: string): string {
  if (/^[\w.:@+=/-]{1,106}$/.test(text)) return text;
  return expected("the cluster's name as its machines' tags or labels have it");
}
