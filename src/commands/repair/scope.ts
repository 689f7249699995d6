// What `--volume` and `--node` mean in this cluster. It only lists, which is all that a guard's role allows of PVs.

import type { ApiClient } from "../../adapters/kube/client.ts";
import { listPages } from "../../adapters/kube/list-pages.ts";
import { identify, parseAttachment, parseNode, parsePv } from "../../adapters/kube/parse.ts";
import type { Resource } from "../../adapters/kube/transport.ts";
import { type Fields, fields } from "../../core/facts/fields.ts";
import { mayBeSameDisk, parseUniqueName, type VolumeId } from "../../core/volumes/identity.ts";
import { UsageError } from "../../util/usage-error.ts";

export async function* listAll(client: ApiClient, resource: Resource): AsyncIterable<Fields> {
  for await (const page of listPages({ resource }, (call) => client.sendAtOnce(call))) {
    if (!page.ok) throw new UsageError(client.describe("list", { resource }, page.response));
    yield* page.items;
  }
}

interface VolumeFilter {
  matches(uniqueName: string): boolean;
  /** For when no attachment matched. Throws unless something else has that name. */
  assertExists(): Promise<void>;
}

/** Matches unique volume names against what a person typed: a PV's name, its claim, a disk's ID, or such a name itself. */
export async function volumeFilter(client: ApiClient, typed: string | undefined): Promise<VolumeFilter> {
  if (typed === undefined) return { matches: () => true, assertExists: async () => undefined };
  const name = typed.replace(/^(pv|persistentvolume)\//, "");
  const isSpelling = (uniqueName: string): boolean =>
    [uniqueName, parseUniqueName(uniqueName)?.handle, uniqueName.split("/").at(-1)].includes(typed);
  let ofPv: VolumeId | undefined;
  let hasPv = false;
  for await (const object of listAll(client, "persistentvolumes")) {
    const pv = parsePv(object);
    // A released PV still names its claim, whose name a new one may have taken.
    const isNamed = pv.key === name || (pv.claimKey === typed && fields(object.status).phase === "Bound");
    if (isNamed) ofPv = pv.spec?.id;
    hasPv ||= isNamed || isSpelling(pv.spec?.id.uniqueName ?? "");
  }
  return {
    matches(uniqueName) {
      const volume = parseUniqueName(uniqueName);
      return ofPv ? volume !== undefined && mayBeSameDisk(volume, ofPv) : isSpelling(uniqueName);
    },
    async assertExists() {
      if (hasPv) return;
      // An inline volume has no PV.
      for await (const object of listAll(client, "nodes")) {
        if ([...parseNode(object).attached.keys()].some(isSpelling)) return;
      }
      throw new UsageError(`no PersistentVolume or attached disk is named '${typed}'; see kubectl get pv`);
    },
  };
}

/** A deleted Node counts for as long as it has a VolumeAttachment. */
export async function assertNodeExists(client: ApiClient, name: string): Promise<void> {
  for await (const node of listAll(client, "nodes")) if (identify(node).key === name) return;
  for await (const object of listAll(client, "volumeattachments")) {
    if (parseAttachment(object).nodeName === name) return;
  }
  throw new UsageError(
    `no Node is named '${name}', and no volume is attached to one of that name; see kubectl get nodes`,
  );
}
