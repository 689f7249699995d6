// Each removes one safeguard of `--power-off-after`. The shape is that of `bugs.ts`.

type Edit = readonly [find: string, replacement: string];

function stops(what: string, ...edits: Edit[]): { name: string; breaks: string; edits: Edit[] } {
  return { name: `power-off stops ${what}`, breaks: "S7", edits };
}

export const POWER_OFF_BUGS: readonly ReturnType<typeof stops>[] = [
  stops("a machine with no label", ['labelIn(labels, MAY_POWER_OFF_LABEL) === "true"', "true"]),
  stops("a control-plane node", ['return "it is a control-plane node";', ";"]),
  {
    ...stops(
      "an ignored node",
      ['if (node.ignored) return "its Node is annotated mooring/ignore";', ""],
      ["if (placements.some(isOutOfScope))", "if (false)"],
    ),
    breaks: "S3",
  },
  stops("a node with a local PV", ["if (local) return `PersistentVolume", "if (false) return `PersistentVolume"]),
  stops("a machine whose disks that erases", ["if (seen.hazard) return seen.hazard;", ""]),
  stops("a machine without the cluster's tag", ["seen.tagged ? undefined", "true ? undefined"]),
  stops("a machine through a swapped fence entry", [
    "if (isSameUuid(seen.uuid, node.machine.systemUuid))",
    "if (true)",
  ]),
  stops("a machine before its time", ["Math.max(hung.afterMs, lease.durationMs)", "lease.durationMs"]),
  stops("a machine while many are silent", ["return silent.length > 1 &&", "return false &&"]),
  stops("a second machine", ["poweredOff && key !== nodeView.node?.key", "false"]),
  stops("a machine whose record a webhook dropped", [
    "cluster.nodeView(node.key).node?.poweredOff?.atMs === record.atMs",
    "true",
  ]),
  stops("a machine while the watch hides that others are silent", ["nowMs, reads?.rollCall)", "nowMs)"]),
  stops("a machine for a silence that it could not watch", ["Math.max(heardMs, hung.calmSinceMs)", "heardMs"]),
  stops("a machine while paused", [
    "powerSwitch: provider.powerSwitch }, mayAct,",
    "powerSwitch: provider.powerSwitch },",
  ]),
  {
    ...stops("a machine in a dry run", ["if (this.#writes) return this.#recordAndStop", "return this.#recordAndStop"]),
    breaks: "S3",
  },
  stops("a machine whose volume has nowhere to go", ["living.filter((other) => isOpen(other, node))", "living"]),
  stops("a machine with only a shared volume", ["return singleNode && isUsable", "return isUsable"]),
  stops("a machine that a person has started", [
    "if (wasSeenDown || (inspection?.startedMs ?? 0) > lastHeardMs)",
    "if (false)",
  ]),
  {
    name: "power-off gives up after a failure",
    breaks: "L2",
    edits: [["silence.failure = failure;", "$& silence.isDone = true;"]],
  },
  {
    name: "power-off keeps its record of a machine that is back",
    breaks: "L3",
    edits: [["if (!node?.poweredOff || !node.ready || renewedMs === undefined)", "if (true)"]],
  },
];
