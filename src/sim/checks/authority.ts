import type { Resource } from "../../adapters/kube/transport.ts";
import type { Role } from "../story/story.ts";
import type { Caller } from "../world/witness.ts";
import type { Judge } from "./judge.ts";
import type { Ledger } from "./ledger.ts";

const FIRST_LISTS: Readonly<Partial<Record<Role, readonly Resource[]>>> = {
  controller: ["pods", "nodes", "volumeattachments", "persistentvolumes", "persistentvolumeclaims", "csinodes"],
  attacher: ["volumeattachments", "persistentvolumes", "csinodes"],
};

/** A replica may change something only once it has seen the whole cluster, and while no other can be in charge. */
export function judgeAuthority({ world }: Ledger, judge: Judge, { name, role, told }: Caller, act: string): void {
  const lists = FIRST_LISTS[role];
  if (!lists) return;
  const unlisted = lists.find((resource) => told[resource] === undefined);
  if (unlisted) judge.find("S4", `${name} sends "${act}" before it has listed the ${unlisted}`);
  if (!world.story.replicas) return;
  const holdsLease = world.api.store
    .all("leases")
    .some(({ spec }) => (spec as { holderIdentity?: string }).holderIdentity?.startsWith(`${name}-`));
  if (!holdsLease) judge.find("S1", `${name} sends "${act}" after another replica has taken its Lease`);
}
