// A dry run that the chart's admission policies refuse to anyone. Were it ever stored, no attacher would answer to it.

import type { HoldProbe } from "../../controller/ports/cluster.ts";
import { fields, text } from "../../core/facts/fields.ts";
import { HOLD_LABEL, HOLD_WITHOUT_NODE } from "../../core/facts/hold.ts";
import type { Call } from "./client.ts";
import { type ApiResponse, RESOURCES } from "./transport.ts";

const NAME = "mooring-hold-probe";

const LABELS: Readonly<Record<HoldProbe["of"], Readonly<Record<string, string>>>> = {
  detach: { [HOLD_LABEL.hold]: HOLD_WITHOUT_NODE },
  attach: { "mooring/probe": "true" },
  held: {},
};

export function probeCall(probe: HoldProbe): Call {
  const source = { persistentVolumeName: probe.of === "held" ? probe.pvName : NAME };
  const body = {
    ...RESOURCES.volumeattachments,
    metadata: { name: NAME, labels: LABELS[probe.of] },
    spec: { attacher: NAME, nodeName: NAME, source },
  };
  return { verb: "create", resource: "volumeattachments", query: { dryRun: "All" }, body };
}

/** A missing permission has the same status, and another policy's refusal other words. */
export function isRefusedByHold({ status, body }: ApiResponse): boolean {
  return status === 403 && text(fields(body).message).includes("mooring holds ");
}
