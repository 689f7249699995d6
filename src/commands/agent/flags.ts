import { type Command, Option } from "commander";
import type { ObjectName } from "../../adapters/kube/transport.ts";
import { pauseFlag, switchFlag } from "../serve/flags.ts";
import * as values from "../shared/values.ts";

export interface AgentFlags {
  readonly nodeName: string;
  readonly kubeletRoot: string;
  readonly repair?: boolean;
  readonly pauseConfigmap?: ObjectName;
  readonly once?: boolean;
  readonly output: "text" | "json";
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly kubeApiQps?: number;
  readonly kubeApiBurst: number;
  readonly httpEndpoint?: values.ListenAddress | false;
  readonly v: number;
}

const NOTES = `
Run it as root on the node, or in a privileged container with hostPID. It never
forces an unmount, ends a process or removes a directory that has files in it.

Examples:
  mooring agent --node-name worker-3 --once --kubeconfig /etc/kubernetes/kubelet.conf
  mooring agent --node-name worker-3 --repair --http-endpoint :8080`;

export function addAgentFlags(command: Command): Command {
  return command
    .description("find stuck mounts on one node, and clear the safe ones")
    .requiredOption("--node-name <name>", "this machine's Node", values.nodeName)
    .option("--kubelet-root <dir>", "the kubelet's --root-dir, as the machine names it", "/var/lib/kubelet")
    .addOption(switchFlag("repair", "make the safe repairs"))
    .addOption(pauseFlag())
    .addOption(switchFlag("once", "look, print and exit, publishing nothing"))
    .addOption(new Option("-o, --output <format>", "how --once prints").choices(["text", "json"]).default("text"))
    .option("--kubeconfig <file>", "else KUBECONFIG, ~/.kube/config, then the pod's own credentials")
    .option("--context <name>", "kubeconfig context to use in place of the current one")
    .option("--kube-api-qps <n>", "requests a second; no limit unless given", values.decimal)
    .option("--kube-api-burst <n>", "requests allowed at once under that limit", values.integerFrom(1), 10)
    .option("--http-endpoint <address>", "serve metrics and health checks, as on :8080", values.listenAddress)
    .option("--v <n>", "log verbosity; 4 and up adds debug lines", values.integerFrom(0), 0)
    .addHelpText("after", NOTES);
}
