// A pipe whose reader has stopped reading takes nothing more, and must not keep an ended process alive.

import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 2_000;

/** Call it before the command runs. Gives the wait for its output to get through. */
export function prepareFlush(): () => Promise<void> {
  const stopRequested = Promise.race(["SIGTERM", "SIGINT"].map(whenHandled));
  const flushed = (stream: NodeJS.WriteStream): Promise<unknown> => new Promise((done) => stream.write("", done));
  return async () => {
    // A result waits for a slow reader, such as a pager, unless the process was told to stop. A log never does.
    await Promise.race([flushed(process.stdout), stopRequested.then(() => sleep(PATIENCE_MS))]);
    await Promise.race([flushed(process.stderr), sleep(PATIENCE_MS)]);
  };
}

/** Settles on the signal, but only if the command handles it too: a listener stops a signal from ending the process. */
function whenHandled(signal: string): Promise<void> {
  return new Promise((resolve) => {
    const join = (name: string | symbol): void => {
      if (name === signal) process.off("newListener", join).once(signal, () => resolve());
    };
    process.on("newListener", join);
  });
}
