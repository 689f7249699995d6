import type { Pair } from "../attachment/placement.ts";
import { ANNOTATION } from "../facts/records.ts";
import { quoted } from "./shell.ts";

/** What to do if a driver's listing is wrong about the orphan's machine, after a space. Empty for a cloud's. */
export function wrongListingRemedy(orphan: Pair | undefined): string {
  const stray = orphan?.history.stray;
  if (!orphan || !stray || stray.fromCloud) return "";
  const pv = [orphan, ...orphan.rivals].find(({ source }) => source?.pv)?.source?.pv;
  const always = ` If this driver always lists extra nodes, pass --listing-names-extra-nodes ${quoted(orphan.volume.driver)}.`;
  if (!pv) return always;
  const annotation = `${ANNOTATION.notAttachedTo}=${quoted([...pv.notAttachedTo, stray.nodeId].join(","))}`;
  return `${always} If the provider shows that ${stray.nodeId} does not have it, run: kubectl annotate --overwrite pv ${quoted(pv.key)} ${annotation}`;
}
