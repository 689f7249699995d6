// Imports point inward: cli, then commands, then controller, snapshot and adapters, then core and util.
const TEST = "\\.test\\.ts$";
const OURS = "^(src|test|bench)/";
/** Kubernetes' protocols without the wire, which is in the folder below. */
const PURE_KUBE = "^src/adapters/kube/[^/]+$";
/** Of a command, only these files meet the real world. The simulator runs the rest of `drain` and `agent`. */
const EDGE = "/(command|flags|connect|view)(\\.ts$|/)";

/** The files of `from` may import nothing but `allowed`. Tests may import what they need. */
function only(name, comment, from, allowed, except = []) {
  return {
    name,
    comment,
    severity: "error",
    from: { path: from, pathNot: [TEST, ...except] },
    to: { pathNot: allowed },
  };
}

/** Of our own code, the files of `from` may import only these parts of src. They are free to use packages. */
function layer(name, from, parts) {
  const to = { path: OURS, pathNot: `^src/(${parts.join("|")})/` };
  return { name, severity: "error", from: { path: from, pathNot: TEST }, to };
}

module.exports = {
  forbidden: [
    only("core-is-pure", "The core imports no other folder, Node.js module or package.", "^src/core/", "^src/core/"),
    layer("util-knows-no-volumes", "^src/util/", ["util"]),
    only(
      "loop-uses-ports",
      "Only controller/process, which wires a process together, knows an adapter.",
      "^src/controller/(?!process/)",
      "^src/(core|util|controller(?!/process))/",
    ),
    only(
      "io-is-passed-in",
      "The simulator runs this code.",
      [PURE_KUBE, "^src/controller/process/", "^src/commands/(drain|agent)/"],
      [PURE_KUBE, "^src/(?!adapters/)", "^src/adapters/linux/(host|layout|mountinfo)\\.ts$"],
      [EDGE],
    ),
    layer("controller-points-inward", "^src/controller/", ["core", "util", "controller", "adapters/kube"]),
    layer("adapters-point-inward", "^src/adapters/", ["core", "util", "adapters", "controller/ports"]),
    layer("snapshot-points-inward", "^src/snapshot/", ["core", "util", "adapters", "controller/ports", "snapshot"]),
    layer("commands-stand-alone", "^src/commands/(?!demo/)([^/]+)/", [
      "core",
      "util",
      "adapters",
      "controller",
      "snapshot",
      "commands/(shared|$1)",
    ]),
    layer("only-demo-has-the-simulator", "^src/commands/demo/", ["util", "sim", "commands/(shared|demo)"]),
    layer("entry-points-start-commands", "^src/(cli/|index\\.ts)", ["util", "snapshot", "commands", "cli"]),
    {
      name: "fakes-decide-for-themselves",
      comment: "A fake or checker that shared the product's rules would share its mistakes. Types and names are fine.",
      severity: "error",
      from: { path: ["^src/sim/", "^test/lab/"], pathNot: TEST },
      to: {
        path: ["^src/(core|controller|snapshot|commands)/", PURE_KUBE],
        pathNot: [
          "^src/core/(attachment/calls|evidence/ground|findings/finding)\\.ts$",
          "^src/adapters/kube/transport\\.ts$",
          "^src/controller/process/(run|options)\\.ts$",
          "^src/commands/(drain/(drain|request)|agent/agent)\\.ts$",
        ],
        dependencyTypesNot: ["type-only"],
      },
    },
    {
      name: "only-the-runner-starts-the-product",
      severity: "error",
      from: { path: ["^src/sim/", "^test/lab/"], pathNot: [TEST, "^src/sim/runner/"] },
      to: {
        path: "^src/(controller/process/run|commands/drain/drain|commands/agent/agent)\\.ts$",
        dependencyTypesNot: ["type-only"],
      },
    },
    { name: "no-cycles", severity: "error", from: {}, to: { circular: true } },
    { name: "no-unresolved", severity: "error", from: {}, to: { couldNotResolve: true } },
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "require", "node", "default"] },
  },
};
