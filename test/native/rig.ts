import { onTestFinished } from "vitest";
import { systemClock } from "../../src/adapters/clock.ts";
import type { Clock } from "../../src/util/clock.ts";
import type { CloudServer } from "../providers/cloud-server.ts";
import { type Cloud, PATIENT, startCloud } from "../providers/rig.ts";

const WRITER = {
  access: { type: "mount", fsType: "ext4", mountFlags: [] },
  mode: "SINGLE_NODE_WRITER",
  readOnly: false,
  attributes: {},
};

/** A cloud's native driver on its real SDK. `restart` puts one with no memory in its place. */
export async function startNative<Server extends CloudServer>(cloud: Cloud<Server>) {
  let skippedMs = 0;
  const clock: Clock = { ...systemClock, monotonicMs: () => systemClock.monotonicMs() + skippedMs };
  const rig = await startCloud(cloud, {}, clock);
  let { provider } = rig;
  onTestFinished(() => provider.close());
  const optionsFor = ({ handle }, { id }, more) => ({
    ...PATIENT,
    intent: `${handle} ${id}`,
    wasOffered: false,
    ...more,
  });
  return {
    ...rig,
    attach: (disk, machine, request = {}, options = {}) =>
      provider.native.attach(
        { ...WRITER, handle: disk.handle, nodeId: machine.id, ...request },
        optionsFor(disk, machine, options),
      ),
    release: (disk, machine, options = {}) =>
      provider.native.detach({ handle: disk.handle, nodeId: machine.id }, optionsFor(disk, machine, options)),
    async restart() {
      provider.close();
      provider = await cloud.open(rig.logged, clock);
    },
    skip(ms: number) {
      skippedMs += ms;
    },
    /** Attaches wait until the function that this gives is called. */
    holdAttaches() {
      let release = () => {};
      const gate = new Promise<void>((resolve) => {
        release = resolve;
      });
      rig.server.attachGate = () => gate;
      return release;
    },
  };
}
