import { afterAll, test as base, inject, type TestContext } from "vitest";
import { Lab } from "../../lab/lab.ts";
import { emptyControlPlane, labAvailable } from "../../lab/shared-plane.ts";
import { Kit } from "./kit.ts";
import { RealMachine } from "./machine.ts";

let kit: Kit | Error | undefined;

function needKit({ skip, task }: Pick<TestContext, "skip" | "task">) {
  try {
    kit ??= new Kit(inject("programs"));
  } catch (error) {
    kit = error as Error;
  }
  if (kit instanceof Kit) return kit;
  const problem = `a real kubelet cannot run here: ${kit.message}`;
  if (process.env.CI === "true") throw new Error(`With CI=true this test may not be skipped, but ${problem}`);
  process.stderr.write(`\n!!! SKIPPED "${task.name}": ${problem}\n`);
  return skip(problem);
}

/**
 * A `test` for one file, whose tests run side by side in one cluster. Each that names `machine` gets a real kubelet of
 * its own, and fails if a disk is unpublished from it while its kernel has the disk mounted.
 */
export function sharedCluster(prepare: (lab: Lab) => Promise<unknown> = async () => {}) {
  const machines = new Map<string, { machine: RealMachine; pulled: string[] }>();
  let opened: Promise<Lab> | undefined;

  async function open() {
    const lab = new Lab(await emptyControlPlane());
    lab.buildFailure = inject("buildFailure");
    (await lab.driver()).hardware = async (disk, call) => {
      const real = machines.get(call.machine.name);
      if (call.method === "unpublish" && real) real.pulled.push(...(await real.machine.mountsOf({ disk })));
    };
    await prepare(lab);
    return lab;
  }

  afterAll(async () => {
    const lab = await opened;
    await lab?.close();
    lab?.assertNoBreach();
  });

  return base.extend<{ lab: Lab; machine: RealMachine }>({
    lab: async ({ skip }, use) => {
      if (!labAvailable) skip("no control plane");
      opened ??= open();
      await use(await opened);
    },
    machine: async ({ lab, skip, task }, use) => {
      const kit = needKit({ skip, task });
      const machine = new RealMachine(lab, `real-${machines.size}`);
      const pulled: string[] = [];
      machines.set(machine.name, { machine, pulled });
      await machine.boot(kit);
      await use(machine);
      if (task.result?.state === "fail") console.error(`${lab.describeState()}\n${machine.name} ${machine.log(25)}`);
      await machine.close();
      if (pulled.length > 0) throw new Error(`Pulled from ${machine.name} while mounted at ${pulled.join(", ")}`);
    },
  });
}
