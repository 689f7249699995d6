import { CLUSTER_FLAGS } from "../shared/flags.ts";
import { flag, type Usage, type ValuesOf } from "../shared/usage.ts";
import * as values from "../shared/values.ts";

export type DumpFlags = ValuesOf<typeof DUMP.flags>;

export const DUMP = {
  name: "dump",
  description: "write the small file that doctor needs, to attach to a ticket",
  flags: {
    filename: {
      ...flag(
        "-f, --filename <path>",
        "shrink this file, folder or - instead of a cluster; repeatable",
        values.repeated,
      ),
      conflicts: ["namespace", "kubeconfig", "context"],
    },
    namespace: flag("-n, --namespace <name>", "read pods, claims and events in this namespace only", values.namespace),
    ...CLUSTER_FLAGS,
    outputFile: flag("--output-file <file>", "write here instead of to standard output", String),
  },
  notes: `
It keeps names, states, disk IDs and the error texts of volumes. It leaves out
Secrets, environment, commands, images, volume attributes and mount options.

Examples:
  mooring dump > dump.json
  mooring dump -f support-bundle.tar.gz --output-file dump.json
  mooring doctor -f dump.json`,
} satisfies Usage;
