import type { Placement } from "../attachment/placement.ts";
import { ANNOTATION } from "../facts/records.ts";
import { quoted } from "./shell.ts";

/** What to do if a driver's listing is wrong about the orphan's machine, after a space. Empty for a cloud's. */
export function wrongListingRemedy(placement: Placement | undefined): string {
  const orphan = placement?.history.orphan;
  if (!placement || !orphan || orphan.fromCloud) return "";
  const pv = [placement, ...placement.contenders].find(({ source }) => source?.pv)?.source?.pv;
  const always = ` If this driver always lists extra nodes, pass --listing-names-extra-nodes ${quoted(placement.volume.driver)}.`;
  if (!pv) return always;
  const annotation = `${ANNOTATION.notAttachedTo}=${quoted([...pv.notAttachedTo, orphan.nodeId].join(","))}`;
  return `${always} If the provider shows that ${orphan.nodeId} does not have it, run: kubectl annotate --overwrite pv ${quoted(pv.key)} ${annotation}`;
}
