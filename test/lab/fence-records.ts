import type { Lab } from "./lab.ts";

/** Waits until something is on record of the node's fence entry, and gives the verdict. */
export async function fenceVerdict(lab: Lab, { name }: { name: string }): Promise<string> {
  const read = async () =>
    (await lab.api.get("leases", `kube-node-lease/mooring-fence.${name}`))?.metadata?.annotations?.[
      "mooring/fence-entry"
    ];
  return JSON.parse(await lab.until(`the fence entry of ${name} is on record`, read, { everyMs: 250 })).verdict;
}
