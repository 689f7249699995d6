import { type FollowParts, ListWatch } from "../../adapters/kube/list-watch.ts";
import { Mirror } from "../../adapters/kube/mirror.ts";
import type { ObjectName } from "../../adapters/kube/transport.ts";
import type { ObjectFacts } from "../../core/facts/objects.ts";

/** Follows the ConfigMap whose existence stops all action. */
export class PauseWatch {
  readonly watch: ListWatch;
  #isPaused = false;

  constructor(parts: FollowParts, { namespace, name }: ObjectName, onChange: () => void) {
    const changed = (key: string, found: ObjectFacts | undefined): void => {
      if (this.#isPaused === (found !== undefined)) return;
      this.#isPaused = found !== undefined;
      if (found) parts.log.warn({ configMap: key }, "paused");
      else parts.log.info({ configMap: key }, "resumed");
      onChange();
    };
    const target = { resource: "configmaps", namespace, query: { fieldSelector: `metadata.name=${name}` } } as const;
    this.watch = new ListWatch(parts, target, new Mirror((_, id) => id, { changed }));
  }

  get isPaused(): boolean {
    return this.#isPaused;
  }
}
