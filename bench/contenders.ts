import { Api } from "../test/lab/api.ts";
import type { Cluster } from "../test/lab/cluster.ts";
import type { Driver } from "../test/lab/driver.ts";
import { Mooring } from "../test/lab/mooring.ts";
import { Program } from "../test/lab/processes.ts";
import { findOnPath, projectFile } from "../test/lab/programs.ts";
import { STOCK_CONTROLLER, startControllerManager } from "../test/lab/stock.ts";
import { runFloor } from "./floor.ts";

export interface Contender {
  readonly name: string;
  /** Serves every driver that the cluster has. */
  start(cluster: Cluster): { programs: Program[]; stop?: () => Promise<unknown> };
}

const csiAttacher = findOnPath("csi-attacher");

export const STOCK_ATTACHER = csiAttacher
  ? "the csi-attacher on PATH"
  : "mooring attacher, as no csi-attacher is on PATH";

export function connection({ plane }: Cluster, user: "controller" | "attacher", drivers: readonly Driver[]) {
  const kubeconfig = plane.writeKubeconfig({ token: plane.tokens[user] });
  return [`--kubeconfig=${kubeconfig}`, ...drivers.map(({ socket }) => `--csi-address=${socket}`)];
}

export function startAttacher(cluster: Cluster, driver: Driver, more: string[] = []) {
  const args = [...connection(cluster, "attacher", [driver]), ...more];
  return csiAttacher ? new Program(csiAttacher, args) : new Mooring(["attacher", ...args]);
}

function startStock(cluster: Cluster, managerArgs: string[], attacherArgs: string[]) {
  const attachers = cluster.drivers.map((driver) => startAttacher(cluster, driver, attacherArgs));
  return { programs: [startControllerManager(cluster.plane, [STOCK_CONTROLLER], managerArgs), ...attachers] };
}

const UNLIMITED = ["--kube-api-qps=5000", "--kube-api-burst=5000"];

let profileFolder: string | undefined;

/** From now on mooring leaves a CPU profile here each time that it ends. */
export function profileInto(folder: string) {
  profileFolder = folder;
}

export const MOORING: Contender = {
  name: "mooring",
  start(cluster) {
    const args = ["controller", ...connection(cluster, "controller", cluster.drivers)];
    if (profileFolder === undefined) return { programs: [new Mooring(args)] };
    const profiling = ["--cpu-prof", `--cpu-prof-dir=${profileFolder}`];
    const program = new Program(process.execPath, [...profiling, projectFile("dist/mooring.js"), ...args]);
    return { programs: [program], stop: () => program.terminate() };
  },
};

export const STOCK: Contender = { name: "stock", start: (cluster) => startStock(cluster, [], []) };

export const TUNED_STOCK: Contender = {
  name: "tuned stock",
  start: (cluster) => startStock(cluster, UNLIMITED, [...UNLIMITED, "--worker-threads=100"]),
};

export const FLOOR: Contender = {
  name: "floor",
  start(cluster) {
    const { url, ca, tokens } = cluster.plane;
    return { programs: [], stop: runFloor(cluster, new Api(url, ca, tokens.stock)) };
  },
};

export const CONTENDERS: readonly Contender[] = [MOORING, STOCK, TUNED_STOCK, FLOOR];
