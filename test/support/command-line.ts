// Parses a command line as the program does, and runs a test's own function in place of the command.
import { vi } from "vitest";
import { COMMANDS } from "../../src/cli/commands.ts";
import { runCommandLine } from "../../src/cli/program.ts";
import { runOptions } from "../../src/commands/serve/options.ts";
import { providerSettings } from "../../src/commands/shared/flags.ts";

/** Gives the output and the exit code, with whatever `read` made of the flags and the arguments. */
export async function parse(args, read, env = {}) {
  const seen = { out: "", err: "" };
  const spies = COMMANDS.map((command) =>
    vi.spyOn(command, "run").mockImplementation(async (flags, _io, operands) => {
      const { exitCode = 0 } = Object.assign(seen, read(flags, operands));
      return exitCode;
    }),
  );
  try {
    const io = { env, out: (text) => (seen.out += text), err: (text) => (seen.err += text) };
    const exitCode = await runCommandLine(args, io);
    return { ...seen, exitCode };
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
}

/** For a line of `controller`, `attacher` or `guard`. */
export function parseServe(line, env = { POD_NAMESPACE: "storage" }) {
  const args = line.split(" ").filter(Boolean);
  const read = (flags) => ({ flags, run: runOptions(args[0], flags, env), provider: providerSettings(flags) });
  return parse(args, read, env);
}

export function longNames(flags) {
  return Object.values(flags).map(({ syntax }) => /--[\w-]+/.exec(syntax)[0]);
}
