// What the objects show of a driver's node plugin on one node.

import { type Fields, text } from "../../facts/fields.ts";
import { labelIn } from "../../facts/labels.ts";
import type { PluginPod } from "../../facts/plugin-pods.ts";
import * as run from "../commands.ts";
import { count } from "../text.ts";
import { podStep, type Step, step, type Words } from "../words.ts";
import type { LifecycleView } from "./view.ts";

/** Parts of a driver's name that do not tell it from another's. */
const COMMON = ["csi", "com", "org", "io", "k8s", "aws", "storage", "driver", "cloud", "ceph", "azure", "gke"];
/** A DaemonSet's pods tolerate these without saying so in its template. */
const BUILT_IN_TAINT = /^node\.kubernetes\.io\//;

/** Those that mount the driver's folder, or else those whose DaemonSet is named like it. */
function pluginsOf(driver: string, view: LifecycleView): readonly PluginPod[] {
  const byFolder = view.pluginPods.filter(({ paths }) => paths.some((path) => path.split("/").includes(driver)));
  if (byFolder.length > 0) return byFolder;
  const words = driver.split(".").filter((part) => !COMMON.includes(part));
  return view.pluginPods.filter(({ daemonSet }) => words.some((word) => daemonSet.includes(word)));
}

function logsOf({ key }: PluginPod): string {
  return `${run.inNamespace(key, "logs")} --all-containers --tail 100`;
}

export function readPluginLog(driver: string, nodeName: string, view: LifecycleView): Step {
  const own = pluginsOf(driver, view).find((pod) => pod.nodeName === nodeName);
  const text = "For more, read the log of the driver's node plugin on that node:";
  return podStep(text, own ? logsOf(own) : run.findPods(nodeName, "-o wide"));
}

function tolerates(toleration: Fields, taint: Fields): boolean {
  const { key, operator, value, effect } = toleration;
  if (effect && effect !== taint.effect) return false;
  return operator === "Exists" ? !key || key === taint.key : key === taint.key && text(value) === text(taint.value);
}

export function unregistered(driver: string, nodeName: string): string {
  return `The node plugin of ${driver} is not registered on ${nodeName}, so nothing there can attach, mount or unmount.`;
}

export function whyUnregistered(driver: string, nodeName: string, view: LifecycleView): Partial<Words> {
  const { nodes } = view;
  const having = nodes.filter(({ key }) => view.cluster.nodeView(key).csiNode?.nodeIds.has(driver)).length;
  const spread =
    having > 0 ? `it is registered on ${count(having, "node")}` : "no node has it, so it may not be installed at all";
  const explained = (why: string | undefined, ...steps: readonly Step[]): Partial<Words> => ({
    summary: unregistered(driver, nodeName),
    evidence: [...(view.knows("csinodes") && view.knows("nodes") ? [spread] : []), ...(why ? [why] : [])],
    ...(steps.length > 0 && { steps }),
  });

  const plugins = pluginsOf(driver, view);
  const own = plugins.find((pod) => pod.nodeName === nodeName);
  if (own?.trouble) {
    const look = podStep(
      "Find out why the plugin's pod does not run:",
      run.inNamespace(own.key, "describe pod"),
      logsOf(own),
    );
    return explained(`its pod there, ${own.key}, is ${own.trouble}`, look);
  }
  if (own) {
    const folders = own.paths.length > 0 ? `, with the folders ${own.paths.join(", ")}` : "";
    return explained(
      `its pod there, ${own.key}, runs${folders}`,
      step("Check that the plugin's kubelet folder is the kubelet's --root-dir, which k0s and MicroK8s change."),
      podStep("If it is, read the registrar's log, then delete the pod to have it register again:", logsOf(own)),
    );
  }
  const [sibling] = plugins;
  const node = nodes.find(({ key }) => key === nodeName);
  const taints =
    node?.taints.filter(({ key, effect }) => effect !== "PreferNoSchedule" && !BUILT_IN_TAINT.test(text(key))) ?? [];
  if (!sibling || !node)
    return explained(taints[0] && `the plugin may not tolerate the node's taint ${text(taints[0].key)}`);
  const edit = run.inNamespace(sibling.key.replace(/\/.*/, `/${sibling.daemonSet}`), "edit daemonset");
  const taint = taints.find((one) => !sibling.tolerations.some((toleration) => tolerates(toleration, one)));
  const absent = `DaemonSet ${sibling.daemonSet} has no pod there`;
  if (taint) {
    const why = `${absent}, and does not tolerate the node's taint ${text(taint.key)}`;
    return explained(why, step("Give the plugin's DaemonSet a toleration for every taint:", edit));
  }
  const [label, value] =
    Object.entries(sibling.nodeSelector).find(([key, one]) => labelIn(node.labels, key) !== one) ?? [];
  if (label === undefined) return explained(absent);
  return explained(
    `${absent}, and selects nodes with ${label}=${value}`,
    step("Label the node, or widen the selector:", edit),
  );
}
