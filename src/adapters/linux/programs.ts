// Whatever could hang on a dead mount is done by another process, which is left to itself if it does.

import { spawn } from "node:child_process";
import { scrub } from "../../core/facts/scrub.ts";
import { systemClock } from "../clock.ts";
import { codeOf } from "./files.ts";

/** What the program complained of, or undefined if it succeeded. */
function runProgram(program: string, args: readonly string[]): Promise<string | undefined> {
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

export const LATE: unique symbol = Symbol("late");

/** Runs programs that may never return, and does not start a command again while its last run still hangs. */
export class HangGuard {
  readonly #running = new Set<string>();

  /** As `runProgram`, or `LATE` if it has not ended in time. `key` names the command. */
  run(
    key: string,
    limitMs: number,
    program: string,
    args: readonly string[],
  ): Promise<string | undefined | typeof LATE> {
    if (this.#running.has(key)) return Promise.resolve(LATE);
    this.#running.add(key);
    return new Promise((resolve, reject) => {
      const cancelTimer = systemClock.after(limitMs, () => resolve(LATE));
      runProgram(program, args)
        .finally(() => {
          cancelTimer();
          this.#running.delete(key);
        })
        .then(resolve, reject);
    });
  }
}
