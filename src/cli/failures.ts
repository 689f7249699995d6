// Ends a command that cannot go on, with a code that no script can take for a verdict.
import { fstatSync, writeFileSync } from "node:fs";
import { inspect } from "node:util";
import { failureCodeOf } from "../commands/shared/exit.ts";

/** These keep Node.js's exit code 1 for a crash. Code 2 would tell a supervisor that a setting is wrong. */
const SERVICES = ["controller", "attacher", "guard"];

export function exitOnFailures(command: string): void {
  const fail = (cause: string): never => {
    process.stderr.write(`mooring: ${cause}\n`);
    process.exit(failureCodeOf(command));
  };
  const cannotWrite = ({ code }: NodeJS.ErrnoException): void => {
    // A reader that goes away, as `head` does, is no fault. Output is dropped and the exit code still tells the outcome.
    if (code !== "EPIPE") fail(`cannot write to standard output (${code}); check its free space, and run this again`);
  };
  process.stdout.on("error", cannotWrite);
  process.stderr.on("error", () => undefined);
  if (fstatSync(process.stdout.fd).isFile()) {
    // Node.js writes each chunk to a file once, and ignores that only part of it fitted.
    process.stdout._write = (chunk: Buffer, _encoding, done): void => {
      try {
        writeFileSync(process.stdout.fd, chunk);
      } catch (error) {
        cannotWrite(error as NodeJS.ErrnoException);
      }
      done();
    };
  }
  // Node.js would exit 1, which for doctor means that volumes are stuck.
  if (!SERVICES.includes(command)) process.on("uncaughtException", (error) => fail(`this is a bug: ${inspect(error)}`));
}
