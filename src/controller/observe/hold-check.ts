import type { Cluster } from "../../core/facts/cluster.ts";
import { refusesDetach } from "../../core/facts/hold.ts";
import type { AttachmentFacts } from "../../core/facts/objects.ts";
import type { Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import { sleep } from "../../util/timers.ts";
import type { ClusterPort, HoldProbe } from "../ports/cluster.ts";
import type { HoldStatus } from "../ports/telemetry.ts";

export interface HoldCheckParts {
  readonly cluster: Cluster;
  readonly port: Pick<ClusterPort, "probeHold">;
  readonly clock: Clock;
  readonly log: Log;
  readonly changed: () => void;
}

const PERIOD_MS = 60_000;
const AFTER_TROUBLE_MS = 10_000;

const NOT_REFUSED: Readonly<Record<HoldProbe["of"], string>> = {
  detach: "no admission policy refuses the deletion of a held VolumeAttachment",
  attach: "no admission policy refuses a second VolumeAttachment",
  held: "the admission policy does not see a VolumeAttachment that is held",
};

/** Asks the API server for what the admission policies must refuse, in dry runs, to learn whether they are in force. */
export class HoldCheck {
  /** Only an answer changes it, so that an API server in trouble keeps no disk from being held. */
  canHold = false;
  readonly #parts: HoldCheckParts;
  #hasAnswer = false;
  #stage: "idle" | "checking" | "checked" = "idle";
  #problem: string | undefined;
  #lastHeld: AttachmentFacts | undefined;

  constructor(parts: HoldCheckParts) {
    this.#parts = parts;
  }

  status(): HoldStatus | undefined {
    if (this.#stage !== "checked") return undefined;
    return { isInForce: this.#problem === undefined, held: this.#held().length };
  }

  /** It goes on through a pause, as the holds do. */
  start(): void {
    if (this.#stage === "idle") void this.#run();
  }

  async #run(): Promise<never> {
    this.#stage = "checking";
    for (;;) {
      await this.#check();
      this.#stage = "checked";
      await sleep(this.#parts.clock, this.#problem === undefined ? PERIOD_MS : AFTER_TROUBLE_MS);
    }
  }

  #held(): readonly AttachmentFacts[] {
    const all = [...this.#parts.cluster.attachments.all()].map(({ facts }) => facts);
    return all.filter(({ labels, deletedMs, ignored }) => refusesDetach(labels) && deletedMs === undefined && !ignored);
  }

  async #check(): Promise<void> {
    const { port, log, changed } = this.#parts;
    const probes: HoldProbe[] = [{ of: "detach" }, { of: "attach" }];
    // The policy learns of a hold through a watch, so it is asked only about one that has stood since the last check.
    const last = this.#lastHeld;
    const stands = (): boolean =>
      this.#held().some(({ uid, version }) => uid === last?.uid && version === last.version);
    if (last?.pvName && stands()) probes.push({ of: "held", pvName: last.pvName });
    const outcomes = await Promise.all(probes.map((probe) => port.probeHold(probe)));
    const passed = probes.find(({ of }, at) => outcomes[at]?.ok && !outcomes[at].value && (of !== "held" || stands()));
    const failure = outcomes.find((outcome) => !outcome.ok);
    this.#lastHeld = this.#held().find(({ labels, pvName }) => labels.isExclusive && pvName);

    const problem = passed
      ? `holds are not in force, so Kubernetes can take a disk from a running machine: ${NOT_REFUSED[passed.of]}. ` +
        "Install the chart's ValidatingAdmissionPolicies, or leave hold out of --actions"
      : failure && `cannot tell whether holds are in force: ${failure.message}`;
    if (problem !== this.#problem || this.#stage === "checking")
      log[problem ? "warn" : "info"]({}, problem ?? "holds are in force");
    this.#problem = problem;
    const canHold = !passed && (!failure || this.canHold || !this.#hasAnswer);
    this.#hasAnswer ||= passed !== undefined || !failure;
    if (canHold === this.canHold) return;
    this.canHold = canHold;
    changed();
  }
}
