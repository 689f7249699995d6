import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { status } from "@grpc/grpc-js";
import { serve } from "./serve.ts";

export const RUNTIME_SOCKET = "/run/runtime.sock";
const SANDBOX = { ready: 0, stopped: 1 };
const CONTAINER = { created: 0, running: 1, exited: 2 };
const IMAGE = "sha256:0";

interface Entry {
  id: string;
  state: number;
  labels?: Record<string, string>;
  sandboxId?: string;
  startedAt?: string;
  finishedAt?: string;
}

const nowNs = () => `${Date.now()}000000`;

/** Sandboxes or containers. */
class Book extends Map<string, Entry> {
  add(fields: Omit<Entry, "id"> & Record<string, unknown>) {
    const id = randomUUID().replaceAll("-", "");
    this.set(id, Object.assign({ id, createdAt: nowNs() }, fields));
    return { id };
  }

  find(id: string) {
    const entry = this.get(id);
    if (!entry) throw Object.assign(new Error(`${id} not found`), { code: status.NOT_FOUND });
    return entry;
  }

  matching({ id = "", sandboxId = "", state = undefined as { state?: number } | undefined, labels = {} } = {}) {
    return [...this.values()].filter(
      (entry) =>
        (!id || entry.id === id) &&
        (!sandboxId || entry.sandboxId === sandboxId) &&
        (!state || entry.state === (state.state ?? 0)) &&
        Object.entries(labels).every(([key, value]) => entry.labels?.[key] === value),
    );
  }
}

/** A container runtime that runs nothing and only keeps books. Like a real one, it outlives the kubelet. */
export class Runtime {
  statusDelayMs = 0;
  readonly #sandboxes = new Book();
  readonly #containers = new Book();

  stopAll() {
    for (const id of this.#sandboxes.keys()) this.#stopSandbox(id);
  }

  listen() {
    const [sandboxes, containers] = [this.#sandboxes, this.#containers];
    return serve(RUNTIME_SOCKET, ["cri.proto"], {
      "runtime.v1.RuntimeService": {
        Version: () => ({ version: "0.1.0", name: "books", runtimeVersion: "1.0.0", apiVersion: "v1" }),
        Status: async () => {
          await sleep(this.statusDelayMs);
          return { status: { conditions: ["RuntimeReady", "NetworkReady"].map((type) => ({ type, status: true })) } };
        },
        RunPodSandbox: ({ config }) =>
          sandboxes.add({ ...config, state: SANDBOX.ready, network: { ip: `198.51.100.${sandboxes.size + 1}` } }),
        StopPodSandbox: ({ id }) => this.#stopSandbox(id),
        RemovePodSandbox: ({ id }) => {
          for (const container of containers.matching({ sandboxId: id })) containers.delete(container.id);
          sandboxes.delete(id);
        },
        PodSandboxStatus: ({ id }) => ({ status: sandboxes.find(id) }),
        ListPodSandbox: ({ filter }) => ({ items: sandboxes.matching(filter) }),
        CreateContainer: ({ sandboxId, config }) =>
          containers.add({ ...config, sandboxId, state: CONTAINER.created, imageRef: IMAGE }),
        StartContainer: ({ id }) => {
          Object.assign(containers.find(id), { state: CONTAINER.running, startedAt: nowNs() });
        },
        StopContainer: ({ id }) => this.#stopContainers({ id }),
        RemoveContainer: ({ id }) => void containers.delete(id),
        ContainerStatus: ({ id }) => ({ status: containers.find(id) }),
        ListContainers: ({ filter }) => ({ items: containers.matching(filter) }),
        ReopenContainerLog: () => {},
      },
      "runtime.v1.ImageService": {
        ListImages: () => {},
        ImageStatus: () => ({ image: { id: IMAGE, size: 1 } }),
        PullImage: () => ({ id: IMAGE }),
        // The kubelet panics without usedBytes.
        ImageFsInfo: () => ({
          images: [{ timestamp: nowNs(), place: { mountpoint: "/var/lib" }, usedBytes: { value: 1 } }],
        }),
      },
    });
  }

  #stopSandbox(id: string) {
    this.#stopContainers({ sandboxId: id });
    for (const sandbox of this.#sandboxes.matching({ id })) sandbox.state = SANDBOX.stopped;
  }

  #stopContainers(filter: { id?: string; sandboxId?: string }) {
    for (const container of this.#containers.matching(filter)) {
      container.state = CONTAINER.exited;
      container.finishedAt ??= nowNs();
    }
  }
}
