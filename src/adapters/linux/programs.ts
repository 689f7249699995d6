// Whatever could hang on a dead mount is done by another process, which is left to itself if it does.

import { spawn } from "node:child_process";
import { scrub } from "../../core/facts/scrub.ts";
import { codeOf } from "./files.ts";

/** What the program complained of, or undefined if it succeeded. */
export function runProgram(program: string, args: readonly string[]): Promise<string | undefined> {
  return new Promise((resolve) => {
    const env = { PATH: `${process.env.PATH ?? ""}:/usr/sbin:/usr/bin:/sbin:/bin`, LC_ALL: "C" };
    const child = spawn(program, args, { env, cwd: "/", stdio: ["ignore", "ignore", "pipe"] });
    let said = "";
    child.stderr?.on("data", (chunk) => {
      said = `${said}${chunk}`.slice(0, 8_192);
    });
    child.on("error", (error) => resolve(`cannot run ${program} (${codeOf(error)})`));
    child.on("close", (code) => resolve(code === 0 ? undefined : scrub(said).trim() || `${program} failed`));
  });
}

/** One call at most for each key, however long it takes. */
export class Errands {
  readonly #running = new Set<string>();

  async run(
    key: string,
    patienceMs: number,
    errand: () => Promise<string | undefined>,
  ): Promise<string | undefined | typeof LATE> {
    if (this.#running.has(key)) return LATE;
    this.#running.add(key);
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<typeof LATE>((resolve) => {
      timer = setTimeout(resolve, patienceMs, LATE);
    });
    return Promise.race([errand().finally(() => this.#running.delete(key)), late]).finally(() => clearTimeout(timer));
  }
}

export const LATE: unique symbol = Symbol("late");
