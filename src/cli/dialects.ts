// Commands that stand in for a Go program take flags as it does. These rewrite them to the form that commander reads.

import type { Command } from "commander";
import { UsageError } from "../util/usage-error.ts";

/**
 * Rewrites arguments from the syntax of Go's flag package to `--flag=value`: one dash is as good as two, a
 * boolean takes a value only after `=`, and any other flag takes the next argument whatever it looks like.
 */
function fromGoSyntax(args: readonly string[], command: Command): string[] {
  const rest = [...args];
  const rewritten: string[] = [];
  let previousSwitch: string | undefined;
  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    if (arg === "--" && rest.length === 0) break;
    const [, name, value] = /^--?([^-=][^=]*)(?:=(.*))?$/s.exec(arg) ?? [];
    if (name === undefined) {
      // Go would stop here and silently ignore every flag that follows.
      const advice = previousSwitch ? `write ${previousSwitch}=${arg}` : `${command.name()} takes only flags`;
      throw new UsageError(`unexpected argument '${arg}'; ${advice}`);
    }
    const short = command.options.find((option) => option.short === `-${name}`)?.long;
    const flag = name === "h" ? "--help" : (short ?? `--${name}`);
    const option = command.options.find(({ long }) => long === flag);
    // An unknown flag loses its value, in either spelling, which would otherwise be quoted in the error.
    if (option === undefined) return [...rewritten, flag];
    previousSwitch = option.optional && value === undefined ? flag : undefined;
    const given = value ?? (option.optional ? "true" : option.required ? rest.shift() : undefined);
    rewritten.push(given === undefined ? flag : `${flag}=${given}`);
  }
  return rewritten;
}

/** In kubectl's syntax a flag that needs no value takes one only after `=`, so a node's name can follow it. */
function fromKubectlSyntax(args: readonly string[], command: Command): string[] {
  const rest = [...args];
  const rewritten: string[] = [];
  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    if (arg === "--") return [...rewritten, arg, ...rest];
    const [, flag, value] = /^(--[^=]+)(?:=(.*))?$/s.exec(arg) ?? /^(-[^-])(?:=?(.+))?$/s.exec(arg) ?? [];
    const option = command.options.find(({ long, short }) => flag !== undefined && (long === flag || short === flag));
    // An unknown flag loses its value, which may be a token and would be quoted in the error.
    if (flag !== undefined && !option) return [...rewritten, flag];
    const given = value ?? (option?.optional ? "true" : option && rest.shift());
    rewritten.push(option && given !== undefined ? `${option.long}=${given}` : arg);
  }
  return rewritten;
}

export const DIALECTS = { go: fromGoSyntax, kubectl: fromKubectlSyntax };
