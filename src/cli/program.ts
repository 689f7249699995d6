// Parses a command line with commander, runs the command, and turns a mistake into one line and an exit code.

import { Argument, Command, CommanderError, Help, Option } from "commander";
import { Exit, failureCodeOf } from "../commands/shared/exit.ts";
import { type Io, say } from "../commands/shared/output.ts";
import type { Flag } from "../commands/shared/usage.ts";
import { UsageError } from "../util/usage-error.ts";
import { VERSION } from "../util/version.ts";
import { COMMANDS, type Subcommand } from "./commands.ts";
import { completionScript, SHELLS, type Shell } from "./completion.ts";
import { DIALECTS } from "./dialects.ts";

const EXAMPLES = `
Examples:
  mooring demo
  mooring doctor
  mooring drain worker-3 --ignore-daemonsets
  mooring controller --csi-address /run/csi/socket --kubeconfig ~/.kube/config
  mooring attacher --csi-address /csi/csi.sock --leader-election`;

const COMPLETION_NOTES = `
Examples:
  source <(mooring completion bash)
  mooring completion fish > ~/.config/fish/completions/mooring.fish`;

/** Runs one command line and gives its exit code. */
export async function runCommandLine(args: readonly string[], io: Io): Promise<number> {
  let exitCode: number = Exit.ok;
  const program = new Command("mooring")
    .description("Keeps Kubernetes volumes attached where a pod needs them and nowhere else.")
    .version(`mooring ${VERSION}`, "--version", "print the version")
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ writeOut: io.out, writeErr: io.err, outputError: () => {} })
    .configureHelp({ optionTerm: (option) => new Help().optionTerm(option).replace(" [bool]", "[=false]") })
    .addHelpText("after", EXAMPLES);

  for (const subcommand of COMMANDS) {
    addCommand(program, subcommand, async (flags, operands) => {
      if (flags.version) io.out(`mooring ${VERSION}\n`);
      else exitCode = await subcommand.run(flags, io, operands);
    });
  }
  program
    .command("completion")
    .description("print a script that completes commands and flags in your shell")
    .addArgument(new Argument("<shell>").choices(SHELLS))
    .addHelpText("after", COMPLETION_NOTES)
    .action((shell: Shell) => io.out(completionScript(program, shell)));

  const [name = "", ...rest] = args;
  const command = program.commands.find((one) => one.name() === name);
  const dialect = COMMANDS.find((one) => one.name === name)?.dialect;
  try {
    await program.parseAsync(command && dialect ? [name, ...DIALECTS[dialect](rest, command)] : args, { from: "user" });
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return Exit.ok;
    if (error instanceof CommanderError && error.code === "commander.help") return Exit.misconfigured;
    if (error instanceof CommanderError) say(io, inOneLine(error, command ? `mooring ${name}` : "mooring"));
    else if (error instanceof UsageError) say(io, error.message);
    else throw error;
    return failureCodeOf(name);
  }
}

function addCommand(
  program: Command,
  usage: Subcommand,
  action: (flags: Readonly<Record<string, unknown>>, operands: readonly string[]) => Promise<void>,
): void {
  const command = program.command(usage.name).description(usage.description).addHelpText("after", usage.notes);
  for (const argument of usage.arguments ?? []) command.addArgument(argument);
  const declared = Object.entries(usage.flags).map(([key, flag]) => ({ key, flag, option: optionOf(flag) }));
  for (const { option } of declared) command.addOption(option);
  command.action(() => {
    const given = command.opts();
    const flags = declared.map(({ key, flag, option }) => [key, given[option.attributeName()] ?? flag.default]);
    return action(Object.fromEntries(flags), command.args);
  });
}

function optionOf(flag: Flag): Option {
  const option = new Option(flag.syntax, flag.help)
    .argParser(flag.parse)
    .hideHelp(flag.help === "")
    .conflicts(flag.conflicts ?? [])
    .makeOptionMandatory(flag.isRequired === true);
  if (flag.group) option.helpGroup(flag.group);
  if (flag.choices) option.choices(flag.choices);
  if (flag.shownDefault) option.default(flag.default, flag.shownDefault);
  return option;
}

function inOneLine({ code, message }: CommanderError, command: string): string {
  const line = message.replace(/^error: /, "").replace(/\n\(Did you mean (.*)\)$/, "; did you mean $1");
  const hasAdvice = code === "commander.invalidArgument" || line.endsWith("?");
  return hasAdvice ? line : `${line.replace(/\.$/, "")}; see ${command} --help`;
}
