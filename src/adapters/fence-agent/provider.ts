import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import type { CallOptions, CallResult, Provider } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import { unknownPower } from "../../core/evidence/clouds/common.ts";
import { splitFenceKey } from "../../core/evidence/fence-entries.ts";
import type { MachineClues, PowerReading } from "../../core/evidence/provider.ts";
import type { Inspection } from "../../core/power-off/machines.ts";
import type { StringMap } from "../../core/volumes/driver.ts";
import type { Clock } from "../../util/clock.ts";
import { remember } from "../../util/collections.ts";
import { UsageError } from "../../util/usage-error.ts";
import { Deadline } from "../cloud/deadline.ts";
import { DONE, failure, type ProviderEnv } from "../cloud/outcome.ts";
import { NOT_SENT } from "../cloud/power-switch.ts";
import { Semaphore } from "../cloud/semaphore.ts";
import { type Mapping, PLUG_FROM_PROVIDER_ID, plugIn } from "./mapping.ts";
import {
  type AgentMetadata,
  ERASES_LOCAL_DISKS,
  fingerprintOf,
  isUuid,
  KNOWS_SYSTEM_UUID,
  parseMetadata,
  plugsOf,
  SYSTEM_UUID,
  uuidsIn,
} from "./metadata.ts";
import { askFor, askOff, askStatus, type Status } from "./run-agent.ts";

interface FenceSettings {
  /** A path, or a name to find on PATH or in /usr/sbin. */
  readonly program: string;
  readonly metadata: AgentMetadata;
  readonly mapping: Mapping;
  readonly machinesNeverSuspend: boolean;
}

/** Each is a Python process of some 30 MiB. */
const AGENTS_AT_ONCE = 8;
/** Machines whose agent hung last time have slots of their own, so that a dead rack does not hold up the rest. */
const SUSPECTS_AT_ONCE = 4;
/** An agent that was killed after running for less than this has not hung: it started just before the deadline. */
const HUNG_AFTER_MS = 1_000;

const METADATA_MS = 30_000;

/** Throws UsageError without the program. One that has no `metadata` action is no error. */
export async function describeAgent(program: string, clock: Clock): Promise<AgentMetadata> {
  const path = findProgram(program);
  return new Deadline(clock).within(METADATA_MS, async (deadline) => {
    const xml = await askFor(path, "metadata", {}, deadline);
    // Going on without it would give every entry another fingerprint.
    if (deadline.isOver) throw new UsageError("--fence-agent did not answer action=metadata; try it by hand");
    return parseMetadata(xml ?? "");
  });
}

/** Reads and cuts power through a ClusterLabs fence agent. Throws UsageError without one. */
export function openFenceAgent(settings: FenceSettings, { clock, log }: ProviderEnv): Provider {
  const { mapping, metadata, machinesNeverSuspend } = settings;
  const program = findProgram(settings.program);
  const lifetime = new Deadline(clock);
  const slots = { usual: new Semaphore(AGENTS_AT_ONCE), suspects: new Semaphore(SUSPECTS_AT_ONCE) };
  const hung = new Set<string>();
  const entries = new Map<string, string>();

  function machineKey({ nodeName, providerId }: MachineClues): string | undefined {
    const entry = mapping(nodeName);
    if (entry?.plug !== PLUG_FROM_PROVIDER_ID) return entry && nodeName;
    const plug = plugIn(providerId);
    return plug && `${nodeName}/${plug}`;
  }

  /** What the agent is given. */
  function optionsFor(key: string): StringMap | undefined {
    const { nodeName, plug } = splitFenceKey(key);
    const entry = mapping(nodeName);
    if (entry === undefined) return undefined;
    const { [SYSTEM_UUID]: _ours, ...options } = entry;
    if (options.plug !== PLUG_FROM_PROVIDER_ID) return options;
    return plug === undefined ? undefined : { ...options, plug };
  }

  async function read(key: string, deadline: Deadline): Promise<PowerReading> {
    const options = optionsFor(key);
    if (options === undefined) return unknownPower(NO_OPTIONS);
    const reading = await (hung.has(key) ? slots.suspects : slots.usual).run(deadline, async () => {
      const beganMs = clock.monotonicMs();
      const status = await askStatus(program, options, deadline).catch(() => CANNOT_RUN);
      if (status !== undefined) hung.delete(key);
      else if (clock.monotonicMs() - beganMs >= HUNG_AFTER_MS) hung.add(key);
      return status ? powerOf(status, machinesNeverSuspend) : unknownPower("the fence agent timed out and was ended");
    });
    return reading ?? unknownPower("timed out waiting for other runs of the fence agent");
  }

  async function identify(key: string, deadline: Deadline): Promise<CallResult<string | undefined>> {
    const options = optionsFor(key) ?? {};
    const [plug, ...otherPlugs] = plugsOf(options, metadata);
    const knowledge = KNOWS_SYSTEM_UUID.get(metadata.name);
    if (!knowledge || plug === undefined || otherPlugs.length > 0) return { ok: true, value: undefined };
    if (isUuid(plug)) return { ok: true, value: plug };
    if (!knowledge.lists) return { ok: true, value: undefined };
    const listing = await slots.usual.run(deadline, () => askFor(program, "list", options, deadline));
    const [uuid, ...others] = new Set(uuidsIn(listing ?? "", plug, options.separator ?? ","));
    if (uuid !== undefined && others.length === 0) return { ok: true, value: uuid };
    const message = "the agent's list does not give one UUID for its plug; give the UUID as the plug";
    log.warn({ node: splitFenceKey(key).nodeName }, message);
    return { ok: false, code: Code.Unavailable, message };
  }

  async function inspect(key: string, deadline: Deadline): Promise<CallResult<Inspection>> {
    const [reading, identity] = await Promise.all([read(key, deadline), identify(key, deadline)]);
    if (!identity.ok) return identity;
    const uuid = identity.value ?? mapping(splitFenceKey(key).nodeName)?.[SYSTEM_UUID];
    const erases = `${metadata.name} cannot tell whether that would erase local disks; use --cloud`;
    return {
      ok: true,
      value: { ...reading, uuid, hazard: ERASES_LOCAL_DISKS.has(metadata.name) ? erases : undefined },
    };
  }

  /** It takes no slot, so that nothing comes between the last check and the call. */
  async function stop(key: string, { timeoutMs, maySend }: CallOptions): Promise<CallResult<undefined>> {
    const options = optionsFor(key);
    if (options === undefined) return failure(Code.InvalidArgument, NO_OPTIONS);
    if ((await maySend?.()) === false) return NOT_SENT;
    const problem = await lifetime.within(timeoutMs, (deadline) => askOff(program, options, deadline));
    return problem === undefined ? DONE : failure(Code.Unknown, problem);
  }

  function entryOf(node: string): string | undefined {
    const options = mapping(node);
    if (options && !entries.has(node)) remember(entries, node, fingerprintOf(options, metadata));
    return entries.get(node);
  }

  return {
    name: "fence-agent",
    entryOf,
    identify: (key, { timeoutMs }) => lifetime.within(timeoutMs, (deadline) => identify(key, deadline)),
    powerSwitch: {
      inspect: (key, { timeoutMs }) => lifetime.within(timeoutMs, (deadline) => inspect(key, deadline)),
      stop,
    },
    driver: undefined,
    disks: undefined,
    machineKey,
    readPower: (keys, { timeoutMs }) =>
      lifetime.within(timeoutMs, async (deadline) => {
        const readings = [...new Set(keys)].map(async (key) => [key, await read(key, deadline)] as const);
        return new Map(await Promise.all(readings));
      }),
    close: () => lifetime.end(),
  };
}

const NO_OPTIONS = "the fence map has no entry for this node, or its providerID gives no plug";
const CANNOT_RUN: Status = { power: "unknown", detail: "cannot run the fence agent" };

function powerOf(status: Status, machinesNeverSuspend: boolean): PowerReading {
  if (status.power === "unknown") return unknownPower(status.detail);
  const doubt =
    "off, which fence agents also say of a suspended machine; if none can be, pass --machines-never-suspend";
  if (status.power === "on") {
    const doubtIfStopped = `a stopped machine would only be ${doubt}`;
    return { power: "running", detail: "on", tagged: false, ...(!machinesNeverSuspend && { doubtIfStopped }) };
  }
  if (machinesNeverSuspend) return { power: "stopped", detail: "off", tagged: false };
  return { power: "suspended", detail: doubt, tagged: false, mayBeOff: true };
}

/** Packages put the agents in /usr/sbin, which is not on an ordinary user's PATH. */
function findProgram(program: string): string {
  const folders = program.includes("/") ? ["."] : [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"];
  const found = folders.flatMap((folder) => (folder === "" ? [] : resolve(folder, program))).find(isProgram);
  if (found !== undefined) return found;
  // The text is not quoted, in case a whole command line with its password was given.
  const given = /^[\w./-]+$/.test(program) ? ` ${program}` : "";
  throw new UsageError(
    `--fence-agent${given} is not a program that can be run; install fence-agents, and give the path alone, without options`,
  );
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
