import { Argument, Command, CommanderError, Help } from "commander";
import { type AgentFlags, addAgentFlags } from "../commands/agent/flags.ts";
import { addDoctorFlags, addExplainFlags, type DoctorFlags, type LookFlags } from "../commands/doctor/flags.ts";
import { addDrainFlags, type DrainFlags, fromKubectlSyntax } from "../commands/drain/flags.ts";
import { addDumpFlags, type DumpFlags } from "../commands/dump/flags.ts";
import { addRepairFlags, type RepairFlags } from "../commands/repair/flags.ts";
import {
  type AttacherFlags,
  addAttacherFlags,
  addControllerFlags,
  type ControllerFlags,
} from "../commands/serve/flags.ts";
import { addGuardFlags, GUARD_NOTES, type GuardFlags } from "../commands/serve/guard-flags.ts";
import { attacherSettings, controllerSettings, guardSettings, type Settings } from "../commands/serve/settings.ts";
import { Exit, failureCodeOf } from "../commands/shared/exit.ts";
import { escapeControls } from "../util/text.ts";
import { UsageError } from "../util/usage-error.ts";
import { VERSION } from "../util/version.ts";
import { completionScript, SHELLS, type Shell } from "./completion.ts";
import { fromGoSyntax } from "./go-flags.ts";

/** What the commands do, each giving an exit code, and where they print. */
export interface Host {
  readonly env: NodeJS.ProcessEnv;
  out(text: string): void;
  err(text: string): void;
  serve(settings: Settings): Promise<number>;
  demo(incident: string | undefined): Promise<number>;
  repair(flags: RepairFlags): Promise<number>;
  drain(nodes: readonly string[], flags: DrainFlags): Promise<number>;
  agent(flags: AgentFlags): Promise<number>;
  dump(flags: DumpFlags): Promise<number>;
  doctor(flags: DoctorFlags): Promise<number>;
  explain(object: string, name: string | undefined, flags: LookFlags): Promise<number>;
}

const EXAMPLES = `
Examples:
  mooring demo
  mooring doctor
  mooring drain worker-3 --ignore-daemonsets
  mooring controller --csi-address /run/csi/socket --kubeconfig ~/.kube/config
  mooring attacher --csi-address /csi/csi.sock --leader-election`;

const CONTROLLER_NOTES = `
First switch Kubernetes' own controller off, with this flag of kube-controller-manager:
  --controllers=*,-persistentvolume-attach-detach-controller

Examples:
  mooring controller --kubeconfig admin.conf
  mooring controller --csi-address /csi/ebs.sock --csi-address /csi/nfs.sock --leader-election
  mooring controller --cloud aws --cluster-id harbor --http-endpoint :8080`;

const ATTACHER_NOTES = `
The other flags of external-attacher (--resync, --feature-gates, --automaxprocs
and its log flags) are accepted and have no effect.

Example:
  mooring attacher --csi-address=/csi/csi.sock --leader-election=true --timeout=60s -v=5`;

const DEMO_NOTES = `
Examples:
  mooring demo
  mooring demo late-attach`;

const COMPLETION_NOTES = `
Examples:
  source <(mooring completion bash)
  mooring completion fish > ~/.config/fish/completions/mooring.fish`;

/** Runs one command line and gives its exit code. */
export async function runCommandLine(args: readonly string[], host: Host): Promise<number> {
  let exitCode: number = Exit.ok;
  const printVersion = (): number => {
    host.out(`mooring ${VERSION}\n`);
    return Exit.ok;
  };

  const program = new Command("mooring")
    .description("Keeps Kubernetes volumes attached where a pod needs them and nowhere else.")
    .version(`mooring ${VERSION}`, "--version", "print the version")
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ writeOut: host.out, writeErr: host.err, outputError: () => {} })
    .configureHelp({ optionTerm: (option) => new Help().optionTerm(option).replace(" [bool]", "[=false]") })
    .addHelpText("after", EXAMPLES);

  addDoctorFlags(program.command("doctor")).action(async (flags: DoctorFlags) => {
    exitCode = await host.doctor(flags);
  });
  addExplainFlags(program.command("explain")).action(
    async (object: string, name: string | undefined, flags: LookFlags) => {
      exitCode = await host.explain(object, name, flags);
    },
  );
  const drain = addDrainFlags(program.command("drain")).action(async (nodes: string[], flags: DrainFlags) => {
    exitCode = await host.drain(nodes, flags);
  });
  const controller = addControllerFlags(program.command("controller"))
    .description("replace Kubernetes' attach/detach controller")
    .addHelpText("after", CONTROLLER_NOTES)
    .action(async (flags: ControllerFlags) => {
      exitCode = flags.version ? printVersion() : await host.serve(controllerSettings(flags, host.env));
    });
  const attacher = addAttacherFlags(program.command("attacher"))
    .description("replace one driver's external-attacher, taking the same flags")
    .addHelpText("after", ATTACHER_NOTES)
    .action(async (flags: AttacherFlags) => {
      exitCode = flags.version ? printVersion() : await host.serve(attacherSettings(flags, host.env));
    });
  const guard = addGuardFlags(program.command("guard"))
    .description("fail over and clean up beside Kubernetes' own controller")
    .addHelpText("after", GUARD_NOTES)
    .action(async (flags: GuardFlags) => {
      exitCode = flags.version ? printVersion() : await host.serve(guardSettings(flags, host.env));
    });
  addRepairFlags(program.command("repair")).action(async (flags: RepairFlags) => {
    exitCode = await host.repair(flags);
  });
  const agent = addAgentFlags(program.command("agent")).action(async (flags: AgentFlags) => {
    exitCode = await host.agent(flags);
  });
  addDumpFlags(program.command("dump")).action(async (flags: DumpFlags) => {
    exitCode = await host.dump(flags);
  });
  program
    .command("demo")
    .description("play incidents on a simulated cluster; needs nothing")
    .argument("[incident]", "the one to play; all unless given")
    .addHelpText("after", DEMO_NOTES)
    .action(async (incident: string | undefined) => {
      exitCode = await host.demo(incident);
    });
  program
    .command("completion")
    .description("print a script that completes commands and flags in your shell")
    .addArgument(new Argument("<shell>").choices(SHELLS))
    .addHelpText("after", COMPLETION_NOTES)
    .action((shell: Shell) => host.out(completionScript(program, shell)));

  const [name = "", ...rest] = args;
  const goStyle = [controller, attacher, guard, agent].find((command) => command.name() === name);
  const isDrain = name === drain.name();
  try {
    const rewritten = goStyle ? fromGoSyntax(rest, goStyle) : isDrain ? fromKubectlSyntax(rest, drain) : undefined;
    await program.parseAsync(rewritten ? [name, ...rewritten] : args, { from: "user" });
    return exitCode;
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return Exit.ok;
    if (error instanceof CommanderError && error.code === "commander.help") return Exit.misconfigured;
    if (!(error instanceof CommanderError || error instanceof UsageError)) throw error;
    const help = program.commands.some((command) => command.name() === name) ? `mooring ${name}` : "mooring";
    host.err(`mooring: ${escapeControls(error instanceof UsageError ? error.message : inOneLine(error, help))}\n`);
    return failureCodeOf(name);
  }
}

function inOneLine({ code, message }: CommanderError, command: string): string {
  const line = message.replace(/^error: /, "").replace(/\n\(Did you mean (.*)\)$/, "; did you mean $1");
  const hasAdvice = code === "commander.invalidArgument" || line.endsWith("?");
  return hasAdvice ? line : `${line.replace(/\.$/, "")}; see ${command} --help`;
}
