// The disks that a machine has and nothing uses. The sweep may free such a one if it is an orphan.

import type { BlockDevice, Host, HostState } from "../../adapters/linux/host.ts";
import type { NodeFacts } from "../../core/facts/objects.ts";
import { parseUniqueName } from "../../core/volumes/identity.ts";
import { isSerialOf } from "../../core/volumes/serials.ts";

/** The test opens a disk exclusively for an instant, so a new one, which may be about to be mounted, is not tested. */
const SETTLED_MS = 120_000;

export class IdleDisks {
  readonly #host: Host;
  #unusedSinceMs = new Map<string, number>();

  constructor(host: Host) {
    this.#host = host;
  }

  serials(state: HostState, node: NodeFacts, nowMs: number): readonly string[] {
    const { devices = [], mounts, namespaces, blindSpot } = state;
    const volumes = [...node.attached.keys(), ...node.inUse].flatMap((name) => parseUniqueName(name) ?? []);
    const everyMount = [mounts, ...namespaces.map((one) => one.mounts)].flat();
    const partsOf = ({ name }: BlockDevice): readonly BlockDevice[] => devices.filter(({ disk }) => disk === name);
    const isInUse = ({ name, device, hasFilesystem }: BlockDevice): boolean =>
      hasFilesystem ||
      everyMount.some((one) => one.device === device || (one.type === "devtmpfs" && one.root === `/${name}`));
    const unused = devices.filter(
      (disk) =>
        disk.serial !== "" &&
        devices.every((other) => other === disk || other.serial !== disk.serial) &&
        !volumes.some((volume) => isSerialOf(volume, disk.serial)) &&
        !partsOf(disk).some(isInUse),
    );
    const before = this.#unusedSinceMs;
    this.#unusedSinceMs = new Map(unused.map(({ serial }) => [serial, before.get(serial) ?? nowMs]));
    if (blindSpot !== undefined) return [];
    const isOpen = (part: BlockDevice): boolean => state.openFiles().some(({ device }) => device === part.device);
    return unused
      .filter((disk) => nowMs - (before.get(disk.serial) ?? nowMs) >= SETTLED_MS)
      .filter((disk) => this.#host.isUnclaimed(disk.name) && !partsOf(disk).some(isOpen))
      .map(({ serial }) => serial)
      .sort();
  }
}
