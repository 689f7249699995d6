// Finds the disk that a handle means, and who holds it, from the disk's record and its instances' records together.
import { Code } from "../../core/attachment/calls.ts";
import { unknownDisk } from "../../core/evidence/clouds/common.ts";
import {
  type GceResource,
  gceDisk,
  gceUsers,
  instanceSide,
  isWithinReach,
  leavesLocationOpen,
  linkPath,
  matchingDisks,
  parseResource,
  resourcePath,
} from "../../core/evidence/clouds/gce.ts";
import type { DiskHolder, DiskReading } from "../../core/evidence/provider.ts";
import { fields, text } from "../../core/facts/fields.ts";
import { UNSPECIFIED } from "../../core/volumes/identity.ts";
import { groupBy, remember } from "../../util/collections.ts";
import type { ReadContext } from "../cloud/caller.ts";
import type { Deadline } from "../cloud/deadline.ts";
import { failure, type Outcome, unreadDisk } from "../cloud/outcome.ts";
import type { ComputeApi } from "./api.ts";
import { NO_SUCH_DISK } from "./errors.ts";
import type { Inventory } from "./inventory.ts";
import type { Operations } from "./operations.ts";

/** A handle with its project filled in, and the records of the disks that it may mean. */
type Located = Outcome<{ readonly handle: GceResource; readonly disks: readonly unknown[] }>;

const NOT_A_HANDLE = failure(Code.InvalidArgument, "the handle is not a Compute Engine disk's");

function pathOf(record: unknown): string {
  return linkPath(fields(record).selfLink);
}

export class Disks {
  readonly #api: ComputeApi;
  readonly #inventory: Inventory;
  readonly #operations: Operations;
  /** Each disk's last known holders, which are read too: `users` may drop an instance that still has the disk. */
  readonly #lastHolders = new Map<string, readonly string[]>();

  constructor(api: ComputeApi, inventory: Inventory, operations: Operations) {
    this.#api = api;
    this.#inventory = inventory;
    this.#operations = operations;
  }

  async resolve(handle: string, deadline: Deadline): Promise<Outcome<GceResource>> {
    const parsed = parseResource(handle, "disks");
    if (parsed === undefined) return NOT_A_HANDLE;
    if (parsed.project !== UNSPECIFIED) return { ok: true, value: parsed };
    const project = await this.#api.defaultProject(deadline);
    return project.ok ? { ok: true, value: { ...parsed, project: project.value } } : project;
  }

  /** The one disk that the handle means for this instance. It reads only when the handle leaves that open. */
  async resolveFor(handle: string, instance: GceResource, context: ReadContext): Promise<Outcome<GceResource>> {
    const resolved = await this.resolve(handle, context.deadline);
    if (!resolved.ok || !leavesLocationOpen(resolved.value)) return resolved;
    const where = (await this.#locate([handle], context)).get(handle) ?? NOT_A_HANDLE;
    if (!where.ok) return { ...where, code: Code.Unavailable };
    const disks = where.value.disks.flatMap((disk) => parseResource(pathOf(disk), "disks") ?? []);
    const [first] = disks;
    if (first === undefined) return NO_SUCH_DISK;
    const reading = gceDisk(where.value.handle, where.value.disks);
    if (reading.state === "unknown") return failure(Code.InvalidArgument, reading.detail);
    return { ok: true, value: disks.find((disk) => isWithinReach(disk, instance)) ?? first };
  }

  async read(handles: readonly string[], context: ReadContext): Promise<ReadonlyMap<string, DiskReading>> {
    const located = await this.#locate(handles, context);
    const possibleHolders = (disk: unknown): string[] => [
      ...gceUsers(disk),
      ...(this.#lastHolders.get(pathOf(disk)) ?? []),
    ];
    const asked = new Set(
      [...located.values()].flatMap((each) => (each.ok ? each.value.disks.flatMap(possibleHolders) : [])),
    );
    const instances = await this.#inventory.instances([...asked], context);
    const side = instanceSide([...instances.values()].flatMap((lookup) => (lookup.ok && lookup.value) || []));

    const readingOf = (where: Located): DiskReading => {
      if (!where.ok) return unreadDisk(where);
      const { handle, disks } = where.value;
      for (const path of disks.flatMap(possibleHolders)) {
        const lookup = instances.get(path);
        if (!lookup?.ok)
          return lookup ? unreadDisk(lookup) : unknownDisk("the disk has a user that is not an instance");
      }
      const reading = gceDisk(handle, disks, side);
      if (reading.state !== "found") return reading;
      const paths = disks.map(pathOf);
      const holders = reading.holders.map(({ nodeId }) => nodeId);
      for (const path of paths) remember(this.#lastHolders, path, holders);
      const leaving = paths.flatMap((path) => this.#operations.runningOn(path));
      return { state: "found", holders: withPending(reading.holders, leaving) };
    };
    return new Map([...located].map(([handle, where]) => [handle, readingOf(where)]));
  }

  async #locate(handles: readonly string[], context: ReadContext): Promise<ReadonlyMap<string, Located>> {
    const located = new Map<string, Located>();
    const resolved: [string, GceResource][] = [];
    for (const handle of handles) {
      const outcome = await this.resolve(handle, context.deadline);
      if (outcome.ok) resolved.push([handle, outcome.value]);
      else located.set(handle, outcome);
    }
    const groups = groupBy(resolved, ([, handle]) => (leavesLocationOpen(handle) ? handle.project : undefined));
    await Promise.all(
      [...groups].map(async ([project, group]) => {
        const wanted = group.map(([, handle]) => handle);
        const find = await (project === undefined
          ? this.#fetch(wanted, context)
          : this.#search(project, wanted, context));
        for (const [spelling, handle] of group) located.set(spelling, find(handle));
      }),
    );
    return located;
  }

  async #fetch(handles: readonly GceResource[], context: ReadContext): Promise<(handle: GceResource) => Located> {
    const found = await this.#inventory.lookUp(handles, context);
    return (handle) => {
      const lookup = found.get(resourcePath(handle)) ?? NOT_A_HANDLE;
      if (!lookup.ok) return lookup;
      // A handle may give the project's number where links give its name, and the record has the last word.
      const own = parseResource(pathOf(lookup.value), "disks") ?? handle;
      return { ok: true, value: { handle: own, disks: lookup.value ? [lookup.value] : [] } };
    };
  }

  async #search(
    project: string,
    handles: readonly GceResource[],
    context: ReadContext,
  ): Promise<(handle: GceResource) => Located> {
    const names = [...new Set(handles.map(({ name }) => name))];
    const { records, gap } = await this.#inventory.search(project, names, context);
    const byName = groupBy(records, ({ name }) => text(name));
    // The disk that was meant may be in the part that is missing, even if a namesake was found.
    return (handle) =>
      gap ?? { ok: true, value: { handle, disks: matchingDisks(handle, byName.get(handle.name) ?? []) } };
  }
}

/** An instance with a queued operation is a pending holder, since that may yet attach or detach the disk. */
function withPending(holders: readonly DiskHolder[], leaving: readonly string[]): readonly DiskHolder[] {
  const others = holders.filter(({ nodeId }) => !leaving.includes(nodeId));
  const since = (id: string): number | undefined => holders.find(({ nodeId }) => nodeId === id)?.sinceMs;
  return [...others, ...leaving.map((nodeId) => ({ nodeId, pending: true, sinceMs: since(nodeId) }))];
}
