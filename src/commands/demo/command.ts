import { INCIDENT_NAMES, playDemo } from "../../sim/demo/index.ts";
import { UsageError } from "../../util/usage-error.ts";
import { Exit } from "../shared/exit.ts";
import type { Io } from "../shared/output.ts";

export async function demo(_flags: object, { out }: Io, [incident]: readonly string[]): Promise<number> {
  if (incident !== undefined && !INCIDENT_NAMES.includes(incident)) {
    throw new UsageError(`unknown incident '${incident}'; choose from ${INCIDENT_NAMES.join(", ")}`);
  }
  return (await playDemo(incident, (line) => out(`${line}\n`))) ? Exit.ok : Exit.failed;
}
