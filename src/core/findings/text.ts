// Names, numbers and times as findings spell them.

/** For pasting into a shell. */
export function quoted(word: string): string {
  return /^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en-US")} ${noun}${amount === 1 ? "" : "s"}`;
}

export function someOf(names: readonly string[], most = 3): string {
  const rest = names.length - most;
  return names.slice(0, most).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

export function timeOf(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");
}

/** To two units, as kubectl shows an age. */
export function spanOf(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1_000));
  const both = (large: number, one: string, small: number, other: string): string =>
    `${Math.floor(large)}${one}${Math.floor(small) > 0 ? `${Math.floor(small)}${other}` : ""}`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3_600) return both(seconds / 60, "m", seconds % 60, "s");
  if (seconds < 86_400) return both(seconds / 3_600, "h", (seconds % 3_600) / 60, "m");
  return both(seconds / 86_400, "d", (seconds % 86_400) / 3_600, "h");
}

export function namespaceOf(key: string): string {
  return key.slice(0, Math.max(0, key.indexOf("/")));
}

export function nameOf(key: string): string {
  return key.slice(key.indexOf("/") + 1);
}
