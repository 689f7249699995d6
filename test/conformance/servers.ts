import { HttpTransport } from "../../src/adapters/kube/http/http-transport.ts";
import { loadClusterAccess } from "../../src/adapters/kube/http/kubeconfig.ts";
import type { ApiRequest, ApiTarget, ApiTransport } from "../../src/adapters/kube/transport.ts";
import { directTransport } from "../../src/sim/api/direct-transport.ts";
import { ApiServer } from "../../src/sim/api/server.ts";
import { emptyControlPlane, labAvailable } from "../lab/shared-plane.ts";

const realClock = {
  wallMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  after(delayMs: number, run: () => void) {
    const timer = setTimeout(run, delayMs).unref();
    return () => clearTimeout(timer);
  },
};

export interface Connection {
  readonly transport: ApiTransport;
  readonly keepsErrorCodes: boolean;
  /** Makes the server forget the history that watches replay. */
  forget(): Promise<void>;
}

async function connectSimulated(): Promise<Connection> {
  const server = new ApiServer(realClock, { keepsErrorCodes: true });
  return {
    transport: directTransport(server, realClock),
    keepsErrorCodes: true,
    forget: async () => server.store.compact(),
  };
}

async function connectReal(): Promise<Connection> {
  const plane = await emptyControlPlane();
  const access = loadClusterAccess({ kubeconfig: plane.adminKubeconfig, env: {} });
  return {
    transport: new HttpTransport(access, { userAgent: "conformance" }),
    keepsErrorCodes: plane.keepsErrorCodes,
    async forget() {
      await plane.killApiServer();
      await plane.startApiServer();
    },
  };
}

export const SERVERS = [
  { name: "simulated", available: true, connect: connectSimulated },
  { name: "real", available: labAvailable, connect: connectReal },
];

/** Requests about one target, each answering `{status, body}`. */
export function at(transport: ApiTransport, target: ApiTarget) {
  const send = (verb: ApiRequest["verb"], body?: unknown, more: Partial<ApiTarget> = {}) =>
    transport.request({ ...target, ...more, verb, body, timeoutMs: 10_000 });
  return {
    create: (object) =>
      send("create", { ...object, metadata: { name: target.name, ...object.metadata } }, { name: undefined }),
    get: () => send("get"),
    list: (query = {}) => send("list", undefined, { name: undefined, query }),
    update: (object) => send("update", object),
    patch: (patch) => send("patch", patch),
    patchStatus: (patch, query = {}) => send("patch", patch, { subresource: "status", query }),
    delete: (options = {}) => send("delete", options),
    watch(query) {
      const events = [];
      const { ended } = transport.watch({ ...target, name: undefined, query }, (event) => events.push(event));
      return { events, ended };
    },
  };
}
