import type { ApiResponse, ApiTarget, Resource, Watch, WatchEvent } from "../../adapters/kube/transport.ts";
import type { Cancel } from "../../util/clock.ts";
import { STREAM_ENDED, UNANSWERED } from "../api/direct-transport.ts";
import type { KubeObject, Node } from "../api/objects.ts";
import { refusal } from "../api/status.ts";
import { registrationOf } from "../world/machine.ts";
import type { Host } from "./host.ts";
import { isPermitted } from "./permissions.ts";

/** One watch on its way to a process. It may lag or break, but never reorders. */
export class WatchStream implements Watch {
  readonly resource: Resource;
  readonly ended: Promise<ApiResponse>;
  readonly #process: Host;
  readonly #target: ApiTarget;
  readonly #onEvent: (event: WatchEvent) => void;
  readonly #open: Set<WatchStream>;
  readonly #onTheWay: (() => void)[] = [];
  #resolve!: (response: ApiResponse) => void;
  #stopServing: Cancel | undefined;
  #lastDueMs = 0;
  #silent = false;

  constructor(process: Host, target: ApiTarget, onEvent: (event: WatchEvent) => void, open: Set<WatchStream>) {
    this.#open = open;
    this.resource = target.resource;
    this.#process = process;
    this.#target = target;
    this.#onEvent = onEvent;
    this.ended = new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  connect(): void {
    const { world, disturbances, name, role } = this.#process;
    this.#open.add(this);
    world.trace?.detail(name, `watches ${this.resource} from ${this.#target.query?.resourceVersion}`);
    this.#stopServing = world.clock.after(this.#process.latencyMs(), () => {
      if (disturbances.isActive("api-outage") || disturbances.isActive(`expire-watch ${role} ${this.resource}`)) {
        this.drop();
      } else if (!isPermitted(role, "watch", this.#target)) {
        this.#carry(() => this.end(refusal("Forbidden", `${role} cannot watch ${this.resource}`)));
      } else {
        this.#stopServing = world.api.watch(this.#target, {
          event: (event) => this.#carry(() => this.#receive(event)),
          closed: () => this.#carry(() => this.end(STREAM_ENDED)),
        });
      }
    });
  }

  cancel(): void {
    this.end(STREAM_ENDED);
  }

  /** The connection dies without either end being told. */
  silence(): void {
    this.#silent = true;
    this.#stopServing?.();
    this.#onTheWay.length = 0;
  }

  drop(): void {
    this.silence();
    this.#process.deliver(1, () => this.end(UNANSWERED));
  }

  end(response: ApiResponse): void {
    this.silence();
    this.#open.delete(this);
    this.#resolve(response);
  }

  #carry(arrive: () => void): void {
    if (this.#silent) return;
    const { world, disturbances, role } = this.#process;
    const nowMs = world.clock.monotonicMs();
    const dueMs = nowMs + this.#process.latencyMs() + disturbances.watchLagMs(role, this.resource);
    this.#lastDueMs = Math.max(this.#lastDueMs, dueMs);
    this.#onTheWay.push(arrive);
    this.#process.deliver(this.#lastDueMs - nowMs, () => this.#onTheWay.shift()?.());
  }

  #receive(event: WatchEvent): void {
    const { world, told, name } = this.#process;
    if (event.type !== "ERROR") {
      const { metadata } = event.object as KubeObject;
      told[this.resource] = Number(metadata.resourceVersion);
      if (event.type !== "BOOKMARK") {
        if (this.resource === "nodes") this.#process.nodesShown.add(registrationOf(event.object as Node));
        world.trace?.detail(
          name,
          `hears ${event.type} ${this.resource} ${metadata.name.slice(0, 24)} ${metadata.resourceVersion}`,
        );
      }
    }
    this.#onEvent(event);
  }
}
