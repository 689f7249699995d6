import { keyOf, type Pod } from "../api/objects.ts";
import type { AppPlan, WorkloadAction } from "../story/story.ts";
import { NAMESPACE } from "./disk.ts";
import type { Kubelet } from "./kubelet.ts";
import { isOutOfService, isReady } from "./machine.ts";
import { hasFinished } from "./pods.ts";
import type { WithVolumes } from "./volumes.ts";

type WithKubelets = WithVolumes & { kubeletAt(nodeName: string | undefined): Kubelet | undefined };

interface App {
  readonly plan: AppPlan;
  /** The node that it prefers, or nothing while it is scaled to zero. */
  node: string | undefined;
  podsMade: number;
}

/** The StatefulSet and Deployment controllers and the scheduler, for apps of one pod each. */
export class Workloads {
  readonly #world: WithKubelets;
  readonly #apps: readonly App[];
  readonly #departed: Pod[] = [];
  readonly #syncSoon: () => void;

  constructor(world: WithKubelets) {
    this.#world = world;
    this.#apps = world.story.apps.map((plan) => ({ plan, node: undefined, podsMade: 0 }));
    this.#syncSoon = world.debounce("workloads", 50, () => this.#sync());
    world.api.store.observe((change) => {
      if (change.resource === "pods" && !change.after) this.#departed.push(change.object);
      if (change.resource === "pods" || (change.resource === "nodes" && this.#hasUnscheduled())) this.#syncSoon();
    });
  }

  perform(action: WorkloadAction): void {
    const app = this.#apps.find(({ plan }) => plan.name === action.app);
    if (!app) return;
    app.node = action.do === "run" ? action.node : undefined;
    for (const pod of this.#podsOf(app)) {
      if (action.do === "finish") this.#world.kubeletAt(pod.spec.nodeName)?.finish(pod);
      else this.#world.api.remove("pods", keyOf(pod.metadata), "person", { gracePeriodSeconds: action.force ? 0 : 30 });
    }
    this.#syncSoon();
  }

  #podsOf(app: App): Pod[] {
    return this.#world.api.store.all("pods").filter((pod) => pod.metadata.labels?.app === app.plan.name);
  }

  #hasUnscheduled(): boolean {
    return this.#world.api.store.all("pods").some((pod) => !pod.spec.nodeName);
  }

  #sync(): void {
    for (const pod of this.#departed.splice(0)) this.#world.volumes.collect(pod);
    for (const app of this.#apps) {
      if (app.node === undefined) continue;
      const pods = this.#podsOf(app);
      for (const pod of pods) {
        if (hasFinished(pod) && !pod.metadata.deletionTimestamp)
          this.#world.api.remove("pods", keyOf(pod.metadata), "workloads");
        else if (!pod.spec.nodeName) this.#schedule(pod, app.node);
      }
      if (pods.every((pod) => app.plan.overlaps && pod.metadata.deletionTimestamp)) this.#create(app);
    }
  }

  #create(app: App): void {
    const { api, volumes, story } = this.#world;
    const plans = story.volumes.filter(({ name }) => app.plan.volumes.includes(name));
    const name = `${app.plan.name}-${app.plan.overlaps ? ++app.podsMade : 0}`;
    const ownerReferences = [{ kind: "App", name: app.plan.name, uid: app.plan.name, controller: true }];
    const metadata = { name, namespace: NAMESPACE, labels: { app: app.plan.name }, ownerReferences };
    const spec = {
      containers: [{ name: "main" }],
      volumes: plans.map((plan) => volumes.podSource(plan, app.plan.readOnly)),
    };
    volumes.assign(api.add("pods", { metadata, spec, status: { phase: "Pending" } }, "workloads"), plans);
  }

  #schedule(pod: Pod, preferred: string): void {
    const { api } = this.#world;
    const fit = api.store
      .all("nodes")
      .filter((node) => isReady(node) && !isOutOfService(node) && !node.spec.unschedulable);
    const node = fit.find(({ metadata }) => metadata.name === preferred) ?? fit[0];
    if (node) api.change("pods", keyOf(pod.metadata), { spec: { nodeName: node.metadata.name } }, "scheduler");
  }
}
