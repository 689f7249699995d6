import { type Command, Option } from "commander";
import * as values from "../shared/values.ts";

export interface DumpFlags {
  readonly filename?: readonly string[];
  readonly namespace?: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly outputFile?: string;
}

const NOTES = `
It keeps names, states, disk IDs and the error texts of volumes. It leaves out
Secrets, environment, commands, images, volume attributes and mount options.

Examples:
  mooring dump > dump.json
  mooring dump -f support-bundle.tar.gz --output-file dump.json
  mooring doctor -f dump.json`;

export function addDumpFlags(command: Command): Command {
  const file = new Option("-f, --filename <path>", "shrink this file, folder or - instead of a cluster; repeatable")
    .argParser(values.repeated)
    .conflicts(["namespace", "kubeconfig", "context"]);
  return command
    .description("write the small file that doctor needs, to attach to a ticket")
    .addOption(file)
    .option("-n, --namespace <name>", "read pods, claims and events in this namespace only", values.namespace)
    .option("--kubeconfig <file>", "else KUBECONFIG, ~/.kube/config, then the pod's own credentials")
    .option("--context <name>", "kubeconfig context to use in place of the current one")
    .option("--output-file <file>", "write here instead of to standard output")
    .addHelpText("after", NOTES);
}
