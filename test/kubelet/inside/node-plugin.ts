import { execFileSync } from "node:child_process";
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmdirSync } from "node:fs";
import type { UnmountStep } from "../../lab/kubelet.ts";
import { mount } from "./confinement.ts";
import { serve } from "./serve.ts";

const REGISTRY = "/var/lib/kubelet/plugins_registry";
const STAGE_UNSTAGE_VOLUME = 1;

/** The kernel's word. Each disk is a tmpfs whose source is the volume's handle. */
function mountTable() {
  const lines = readFileSync("/proc/self/mountinfo", "utf8").trim().split("\n");
  return lines
    .map((line) => ({ path: line.split(" ")[4], handle: line.split(" - ")[1].split(" ")[1] }))
    .filter(({ path }) => path.startsWith("/var/lib/kubelet/"));
}

const isMountPoint = (path: string) => mountTable().some((entry) => entry.path === path);

/** A CSI driver's half on the machine. Its mounts are real, and it never unmounts lazily or by force. */
export class NodePlugin {
  /** Whether an unmount has failed since the last jam. */
  wasRefused = false;
  readonly #openFiles: number[] = [];

  mountsOf(handle: string) {
    return mountTable().flatMap((entry) => (entry.handle === handle ? entry.path : []));
  }

  /** Keeps a file open in the mount that this step removes, so that the kernel refuses it. */
  jam(handle: string, step: UnmountStep) {
    const path = this.mountsOf(handle).find((path) => path.endsWith("/globalmount") === (step === "unstage"));
    if (!path) throw new Error(`${handle} has no mount to ${step}`);
    this.wasRefused = false;
    this.#openFiles.push(openSync(`${path}/busy`, "w"));
  }

  unjam() {
    for (const file of this.#openFiles.splice(0)) closeSync(file);
  }

  unmountAll() {
    this.unjam();
    for (const { path } of mountTable().reverse()) this.#unmount(path);
  }

  listen(name: string, nodeId: string) {
    mkdirSync(REGISTRY, { recursive: true });
    const endpoint = `${REGISTRY}/${name}.sock`;
    return serve(endpoint, ["node.proto", "registration.proto"], {
      "pluginregistration.Registration": {
        GetInfo: () => ({ type: "CSIPlugin", name, supportedVersions: ["1.0.0"] }),
        NotifyRegistrationStatus: () => {},
      },
      "csi.v1.Node": {
        NodeGetInfo: () => ({ nodeId }),
        NodeGetCapabilities: () => ({ capabilities: [{ rpc: { type: STAGE_UNSTAGE_VOLUME } }] }),
        NodeStageVolume: ({ volumeId, staging }) => {
          if (!isMountPoint(staging)) mount("-t", "tmpfs", volumeId, staging);
        },
        NodeUnstageVolume: ({ path }) => this.#unmount(path),
        NodePublishVolume: ({ volumeId, staging, target }) => {
          if (!isMountPoint(staging)) throw new Error(`${volumeId} is not staged`);
          mkdirSync(target, { recursive: true });
          if (!isMountPoint(target)) mount("--bind", staging, target);
        },
        NodeUnpublishVolume: ({ path }) => {
          this.#unmount(path);
          if (existsSync(path)) rmdirSync(path);
        },
      },
    });
  }

  #unmount(path: string) {
    try {
      if (isMountPoint(path)) execFileSync("umount", ["--no-mtab", path], { stdio: "pipe" });
    } catch (error) {
      this.wasRefused = true;
      throw error;
    }
  }
}
