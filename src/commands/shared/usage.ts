// How a command declares its command line. One entry in a table of flags gives a flag's help, its parsing and its type.

import type { Argument } from "commander";
import * as values from "./values.ts";

export interface Flag<Value = unknown> {
  /** In commander's notation, such as `-n, --namespace <name>`. */
  readonly syntax: string;
  /** An empty one hides the flag. */
  readonly help: string;
  /** `earlier` is the value so far of a flag that is repeated. */
  parse(text: string, earlier?: unknown): Value;
  /** The value when the flag is not given. The help shows it only as `shownDefault`. */
  readonly default?: Value;
  readonly shownDefault?: string;
  readonly choices?: readonly string[];
  /** Other flags that cannot go with it, by their names in camel case. */
  readonly conflicts?: string[];
  readonly isRequired?: boolean;
  /** Its heading in the help. */
  readonly group?: string;
}

/** In the order of the help. A flag's key is the name under which the command gets its value. */
export type FlagTable = Readonly<Record<string, Flag>>;

export type ValuesOf<Table extends FlagTable> = { readonly [Key in keyof Table]: ReturnType<Table[Key]["parse"]> };

export interface Usage<Table extends FlagTable = FlagTable> {
  readonly name: string;
  readonly description: string;
  readonly arguments?: readonly Argument[];
  readonly flags: Table;
  /** Whose spelling of flags it accepts, where it stands in for a program that is written in Go. */
  readonly dialect?: "go" | "kubectl";
  /** The end of its help, with examples. */
  readonly notes: string;
}

type Parse<Value> = (text: string, earlier?: Value) => Value;

export function flag<Value>(syntax: string, help: string, parse: Parse<Value>): Flag<Value | undefined> {
  return { syntax, help, parse };
}

export function defaultedFlag<Value>(syntax: string, help: string, parse: Parse<Value>, value: Value): Flag<Value> {
  return { syntax, help, parse, default: value, shownDefault: JSON.stringify(value) };
}

export function requiredFlag<Value>(syntax: string, help: string, parse: Parse<Value>): Flag<Value> {
  return { syntax, help, parse, isRequired: true };
}

/** With `[bool]` at the end of its syntax it also takes `=false`. */
export function switchFlag(syntax: string, help: string): Flag<boolean> {
  return { syntax, help, parse: syntax.endsWith("[bool]") ? values.boolean : () => true, default: false };
}

/** The first choice is the default unless another is given. */
export function choiceFlag<const Choice extends string>(
  syntax: string,
  help: string,
  choices: readonly [Choice, ...Choice[]],
  value: Choice = choices[0],
): Flag<Choice> {
  return { ...defaultedFlag(syntax, help, (text) => text as Choice, value), choices };
}

export function countFlag(name: string, help: string, least: number, value: number): Flag<number> {
  return defaultedFlag(`${name} <n>`, help, values.integerFrom(least), value);
}

export function durationFlag(name: string, help: string, ms: number, parse = values.positiveDuration): Flag<number> {
  return { syntax: `${name} <duration>`, help, parse, default: ms, shownDefault: values.showDuration(ms) };
}

export function inGroup<Table extends FlagTable>(group: string, table: Table): Table {
  return Object.fromEntries(Object.entries(table).map(([key, one]) => [key, { ...one, group }])) as Table;
}
