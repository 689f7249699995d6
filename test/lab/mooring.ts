import { Program } from "./processes.ts";
import { projectFile } from "./programs.ts";
import { until } from "./wait.ts";

export interface LogLine {
  level: string;
  msg: string;
  [field: string]: unknown;
}

/** The built product, as a user would run it. */
export class Mooring extends Program {
  /** Its --http-endpoint, if it has one. */
  readonly endpoint: string | undefined;

  /** `through` is a command that runs it, such as nsenter. `built` is another copy of it. */
  constructor(
    args: string[],
    env: Record<string, string> = {},
    through: string[] = [],
    built = projectFile("dist/mooring.js"),
  ) {
    const [file, ...rest] = [...through, process.execPath, built, ...args];
    super(file, rest, env);
    this.endpoint = args.find((arg) => arg.startsWith("--http-endpoint="))?.split("=")[1];
  }

  /** The structured log lines that have this message and these fields. */
  logs(msg?: string, fields: Record<string, unknown> = {}): LogLine[] {
    const wanted = Object.entries({ msg, ...fields }).filter(([, value]) => value !== undefined);
    return this.lines
      .filter((line) => line.startsWith("{") && line.endsWith("}"))
      .map((line) => JSON.parse(line))
      .filter((line) => wanted.every(([field, value]) => line[field] === value));
  }

  logged(msg: string, fields: Record<string, unknown> = {}) {
    return until(`mooring logs "${msg}" ${JSON.stringify(fields)}`, () => {
      const [line] = this.logs(msg, fields);
      if (!line) this.assertRunning();
      return line;
    });
  }

  /** The grounds on which it has released this volume. */
  grounds({ disk }: { disk: { uniqueName: string } }) {
    return until(`mooring logs a ground for ${disk.uniqueName}`, () => {
      const grounds = this.logs("action", { volume: disk.uniqueName }).flatMap(({ ground }) => ground ?? []);
      return grounds.length > 0 && [...new Set(grounds)];
    });
  }

  finding(code: string, { disk }: { disk: { uniqueName: string } }) {
    return this.logged("finding", { code, volume: disk.uniqueName });
  }

  /** Waits for the endpoint to listen. */
  http(path: string) {
    return until(`mooring answers ${path}`, async () => {
      this.assertRunning();
      const response = await fetch(`http://${this.endpoint}${path}`).catch(() => undefined);
      return response && { status: response.status, body: await response.text() };
    });
  }

  /** The sum of the samples that have these labels, or undefined if there are none. */
  async metric(name: string, labels: Record<string, string> = {}) {
    const pairs = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
    const samples = (await this.http("/metrics")).body
      .split("\n")
      .filter((line) => line.split(/[{ ]/)[0] === name && pairs.every((pair) => line.includes(pair)));
    return samples.length > 0 ? samples.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0) : undefined;
  }
}
