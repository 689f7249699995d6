import { type ChildProcess, spawn } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";

// Its input closes when this process ends, even by SIGKILL. It then clears away whatever is still on its books.
const REAPER = `
const held = new Set();
require("readline").createInterface({ input: process.stdin })
  .on("line", (line) => (line[0] === "+" ? held.add(line.slice(1)) : held.delete(line.slice(1))))
  .on("close", () => {
    for (const pid of held) if (/^\\d+$/.test(pid)) try { process.kill(Number(pid), "SIGKILL"); } catch {}
    for (const path of held) if (path[0] === "/") require("fs").rmSync(path, { recursive: true, force: true, maxRetries: 5 });
  });`;

let reaper: ChildProcess | undefined;

function tellReaper(line: string) {
  if (!reaper) {
    reaper = spawn(process.execPath, ["-e", REAPER], { detached: true, stdio: ["pipe", "ignore", "ignore"], env: {} });
    reaper.unref();
    (reaper.stdin as Socket).unref();
  }
  reaper.stdin?.write(`${line}\n`);
}

export interface Scratch {
  path: string;
  remove(): void;
}

/** In memory where possible, because etcd is much faster there. */
export function scratchDirectory(parent = existsSync("/dev/shm") ? "/dev/shm" : tmpdir()): Scratch {
  const path = mkdtempSync(join(parent, "mooring-lab-"));
  tellReaper(`+${path}`);
  return {
    path,
    remove() {
      rmSync(path, { recursive: true, force: true, maxRetries: 5 });
      tellReaper(`-${path}`);
    },
  };
}

/** A port that was free a moment ago. Whoever binds it must be ready to try another. */
export async function freePort(): Promise<number> {
  const server = createServer();
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

export interface Exit {
  code: number | null;
  signal: string | null;
}

/** A child process that inherits no environment and cannot outlive this one. */
export class Program {
  readonly name: string;
  /** Standard output and error, as they came. */
  readonly lines: string[] = [];
  /** Standard output alone. */
  readonly output: string[] = [];
  readonly exited: Promise<Exit>;
  exit: Exit | undefined;
  readonly #child: ChildProcess;

  constructor(file: string, args: readonly string[], env: Record<string, string> = {}) {
    this.name = [basename(file), ...args].join(" ");
    const child = spawn(file, args, {
      stdio: ["ignore", "pipe", "pipe"],
      env: { HOME: "/nonexistent", AWS_EC2_METADATA_DISABLED: "true", METADATA_SERVER_DETECTION: "none", ...env },
    });
    this.#child = child;
    tellReaper(`+${child.pid}`);
    child.on("exit", () => tellReaper(`-${child.pid}`));
    child.on("error", (error) => this.lines.push(String(error)));
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        this.lines.push(line);
        if (input === child.stdout) this.output.push(line);
      });
    }
    this.exited = new Promise((resolve) => {
      child.on("close", (code, signal) => {
        this.exit = { code, signal };
        resolve(this.exit);
      });
    });
  }

  get pid() {
    return this.#child.pid;
  }

  signal(signal: NodeJS.Signals) {
    this.#child.kill(signal);
  }

  terminate() {
    this.signal("SIGTERM");
    return this.exited;
  }

  kill() {
    this.signal("SIGKILL");
    return this.exited;
  }

  said(text: string) {
    return this.lines.some((line) => line.includes(text));
  }

  tail(count = 40) {
    return `--- ${this.name}\n${this.lines.slice(-count).join("\n")}`;
  }

  assertRunning() {
    if (this.exit) throw new Error(`Ended unexpectedly with ${JSON.stringify(this.exit)}\n${this.tail(15)}`);
  }
}
