import type { Ground } from "../core/ground.ts";
import type { PowerReading } from "../core/provider.ts";
import { groundToClear } from "../core/rules/on-node.ts";
import { leaseOverdueAt, saysOff } from "../core/rules/power.ts";
import { PowerPoller } from "../engine/power-poller.ts";
import type { Context } from "./context.ts";

export const PROVIDER_TIMEOUT_MS = 15_000;
const READING_PERIOD_MS = 3_000;

/** The machine behind the node: the provider's name for it, and whether it is off. */
export class Machine {
  /** Undefined without a provider that covers it. Once known it is kept, as the Node may go. */
  key: string | undefined;
  readonly #context: Context;
  readonly #poller: PowerPoller | undefined;
  readonly #watchingSinceMs: number;

  constructor(context: Context) {
    const { provider, view, clock, log, bell } = context;
    const nowMs = (): number => clock.monotonicMs();
    this.#context = context;
    this.#watchingSinceMs = nowMs();
    const parts = { port: view, clock, log, nowMs, timeoutMs: PROVIDER_TIMEOUT_MS, answered: bell.ring };
    this.#poller = provider && new PowerPoller({ ...parts, provider, mayCall: () => true });
  }

  /** The last reading, however old. */
  get power(): PowerReading | undefined {
    return this.key === undefined ? undefined : this.#poller?.facts(this.key);
  }

  /** The ground on which its pods may be removed without its kubelet, at this moment. */
  get ground(): Ground | undefined {
    const { view, nodeName, clock } = this.#context;
    const power = this.key === undefined ? undefined : this.#poller?.facts(this.key);
    const site = view.cluster.site(nodeName);
    return groundToClear({
      site,
      machineKey: this.key,
      power,
      watchingSinceMs: this.#watchingSinceMs,
      nowMs: clock.monotonicMs(),
    });
  }

  /** Reads the power once, and then for as long as anything casts doubt on it. */
  update(): void {
    const { view, nodeName, clock } = this.#context;
    this.key ??= this.#findKey();
    if (this.key === undefined) return;
    const site = view.cluster.site(nodeName);
    const facts = this.#poller?.facts(this.key);
    const isInDoubt = !site.node?.ready || saysOff(facts) || facts?.power === "unknown";
    const doubtAtMs = isInDoubt ? 0 : leaseOverdueAt(site, this.#watchingSinceMs);
    const atMs = facts ? Math.max(doubtAtMs, facts.atMs + READING_PERIOD_MS) : clock.monotonicMs();
    this.#poller?.askFor(nodeName, [{ machineKey: this.key, nodeName, atMs }]);
  }

  close(): void {
    this.#poller?.askFor(this.#context.nodeName, []);
  }

  #findKey(): string | undefined {
    const { provider, view, nodeName } = this.#context;
    const { node, csiNode } = view.cluster.site(nodeName);
    const driver = provider?.driver ?? "";
    const attachment = view.cluster.attachments
      .onNode(nodeName)
      .find(({ facts }) => facts.driver === driver && facts.nodeId);
    // An attachment may be an earlier machine's, so it speaks only where no Node does.
    const nodeId = node ? csiNode?.nodeIds.get(driver) : attachment?.facts.nodeId;
    return provider?.machineKey({ nodeName, providerId: node?.machine.providerId ?? "", nodeId: nodeId ?? "" });
  }
}
