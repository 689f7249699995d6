import { CLUSTER_FLAGS, DIAGNOSTIC_FLAGS, PAUSE_FLAG, RATE_FLAGS } from "../shared/flags.ts";
import { choiceFlag, defaultedFlag, requiredFlag, switchFlag, type Usage, type ValuesOf } from "../shared/usage.ts";
import * as values from "../shared/values.ts";

export type AgentFlags = ValuesOf<typeof AGENT.flags>;

export const AGENT = {
  name: "agent",
  description: "find stuck mounts on one node, and clear the safe ones",
  dialect: "go",
  flags: {
    nodeName: requiredFlag("--node-name <name>", "this machine's Node", values.nodeName),
    kubeletRoot: defaultedFlag(
      "--kubelet-root <dir>",
      "the kubelet's --root-dir, as the machine names it",
      String,
      "/var/lib/kubelet",
    ),
    repair: switchFlag("--repair [bool]", "make the safe repairs"),
    pauseConfigMap: PAUSE_FLAG,
    once: switchFlag("--once [bool]", "look, print and exit, publishing nothing"),
    output: choiceFlag("-o, --output <format>", "how --once prints", ["text", "json"]),
    ...CLUSTER_FLAGS,
    ...RATE_FLAGS,
    kubeApiBurst: { ...RATE_FLAGS.kubeApiBurst, parse: values.integerFrom(1) },
    ...DIAGNOSTIC_FLAGS,
  },
  notes: `
Run it as root on the node, or in a privileged container with hostPID. It never
forces an unmount, ends a process or removes a directory that has files in it.

Examples:
  mooring agent --node-name worker-3 --once --kubeconfig /etc/kubernetes/kubelet.conf
  mooring agent --node-name worker-3 --repair --http-endpoint :8080`,
} satisfies Usage;
