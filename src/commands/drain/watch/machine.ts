import { FenceObserver } from "../../../controller/observe/fence-observer.ts";
import { PowerPoller } from "../../../controller/observe/power-poller.ts";
import type { PowerFacts } from "../../../core/attachment/placement.ts";
import { believed } from "../../../core/evidence/fence-entries.ts";
import type { Ground } from "../../../core/evidence/ground.ts";
import { isSameRegistration } from "../../../core/evidence/machine.ts";
import { groundToClear } from "../../../core/evidence/on-node.ts";
import { leaseOverdueAt, saysOff } from "../../../core/evidence/power.ts";
import { coversDriver } from "../../../core/evidence/provider.ts";
import type { Machine as Identity } from "../../../core/facts/objects.ts";
import { type DrainContext, warn } from "../context.ts";

export const PROVIDER_TIMEOUT_MS = 15_000;
const READING_PERIOD_MS = 3_000;
const LEASE_PERIOD_MS = 500;

/** The machine behind the node: the provider's name for it, and whether it is off. */
export class Machine {
  /** Undefined without a provider that covers it. Once known it is kept, as the Node may go. */
  key: string | undefined;
  readonly #context: DrainContext;
  readonly #poller: PowerPoller | undefined;
  readonly #observer: FenceObserver | undefined;
  readonly #watchingSinceMs: number;
  #lastKnown: Identity | undefined;
  #leaseDueMs = 0;

  constructor(context: DrainContext) {
    const { provider, cache, clock, log, wakeup } = context;
    const nowMs = (): number => clock.monotonicMs();
    this.#context = context;
    this.#watchingSinceMs = nowMs();
    const parts = { port: cache, clock, log, nowMs, timeoutMs: PROVIDER_TIMEOUT_MS, answered: wakeup.wake };
    this.#observer =
      provider && new FenceObserver({ cluster: cache.cluster, port: cache, provider, learned: wakeup.wake });
    this.#poller =
      this.#observer && new PowerPoller({ ...parts, provider: this.#observer.source, mayCall: () => true });
  }

  /** The last reading, however old. */
  get power(): PowerFacts | undefined {
    const { provider, cache, nodeName } = this.#context;
    if (!provider || this.key === undefined) return undefined;
    const nodeView = cache.cluster.nodeView(nodeName);
    const machine = this.#lastKnown ?? this.#onlyRecorded();
    return believed(this.#poller?.facts(this.key), provider, { nodeName, nodeView, machine });
  }

  /** The ground on which its pods may be removed without its kubelet, at this moment. */
  get ground(): Ground | undefined {
    const { cache, nodeName, clock } = this.#context;
    const { power } = this;
    const nodeView = cache.cluster.nodeView(nodeName);
    return groundToClear({
      nodeView,
      machineKey: this.key,
      power,
      watchingSinceMs: this.#watchingSinceMs,
      nowMs: clock.monotonicMs(),
    });
  }

  /** Reads the power once, and then for as long as anything casts doubt on it. */
  update(): void {
    const { cache, nodeName, clock } = this.#context;
    void this.#readLease();
    this.key ??= this.#findKey();
    if (this.key === undefined) return;
    const nodeView = cache.cluster.nodeView(nodeName);
    this.#lastKnown = nodeView.node?.machine ?? this.#lastKnown ?? this.#onlyRecorded();
    this.#observer?.heard(nodeName);
    const facts = this.#poller?.facts(this.key);
    const isInDoubt = !nodeView.node?.ready || saysOff(facts) || facts?.power === "unknown";
    const silentFromMs = leaseOverdueAt(nodeView, this.#watchingSinceMs);
    const dueMs = facts ? Math.max(isInDoubt ? 0 : silentFromMs, facts.atMs + READING_PERIOD_MS) : clock.monotonicMs();
    // An "off" counts only once it has been borne out after the whole silence.
    const isEarly = (facts?.crossCheckedMs ?? silentFromMs) < silentFromMs;
    const atMs = isEarly ? Math.min(dueMs, silentFromMs) : dueMs;
    this.#poller?.askFor(nodeName, [{ machineKey: this.key, nodeName, atMs }]);
  }

  close(): void {
    this.#poller?.askFor(this.#context.nodeName, []);
  }

  /** An operator's taint counts only while a fresh read shows the kubelet silent. The first read is made ahead of it. */
  async #readLease(): Promise<void> {
    const { cache, nodeName, clock } = this.#context;
    const { node, leaseRead } = cache.cluster.nodeView(nodeName);
    const matters = node?.ready === false && (node.outOfService || leaseRead === undefined);
    if (!matters || clock.monotonicMs() < this.#leaseDueMs) return;
    this.#leaseDueMs = Number.POSITIVE_INFINITY;
    const outcome = await cache.readLease(nodeName);
    this.#leaseDueMs = clock.monotonicMs() + LEASE_PERIOD_MS;
    if (!outcome.ok && node.outOfService)
      warn(this.#context, `cannot tell whether the kubelet of ${nodeName} is alive: ${outcome.message}`);
  }

  /** With no Node, the machine that its VolumeAttachments agree on. */
  #onlyRecorded(): Identity | undefined {
    const { cache, nodeName } = this.#context;
    const [first, ...others] = cache.cluster.attachments.onNode(nodeName).map(({ facts }) => facts.record.machine);
    return first && others.every((other) => other && isSameRegistration(first, other)) ? first : undefined;
  }

  #findKey(): string | undefined {
    const { provider, cache, nodeName } = this.#context;
    const { node, csiNode } = cache.cluster.nodeView(nodeName);
    const attachment = cache.cluster.attachments
      .onNode(nodeName)
      .find(({ facts }) => coversDriver(provider, facts.driver) && facts.nodeId);
    // A VolumeAttachment may be left from an earlier machine, so its node ID is used only if the Node is gone.
    const [, registeredId] = [...(csiNode?.nodeIds ?? [])].find(([driver]) => coversDriver(provider, driver)) ?? [];
    const nodeId = node ? registeredId : attachment?.facts.nodeId;
    return provider?.machineKey({ nodeName, providerId: node?.machine.providerId ?? "", nodeId: nodeId ?? "" });
  }
}
