// A guard's parsers, which add what its findings about a volume's whole life read. A settled object gets next to nothing.

import { fields, timeMs } from "../../core/facts/fields.ts";
import { readClaimProgress, readEnding, readPvDetails, readStartup } from "../../core/facts/lifecycle.ts";
import { type PluginPod, readPluginPod } from "../../core/facts/plugin-pods.ts";
import type { Claim, Pod, Pv } from "../../core/findings/lifecycle/view.ts";
import { type Parser, parseAnyPod, parseClaim, parsePod, parsePv } from "./parse.ts";
import { sharedJson, sharedText } from "./shared-values.ts";

export type WatchedPod = Pod & { readonly plugin?: PluginPod | undefined };

/** A DaemonSet's pods are alike but for their names. */
function shared(plugin: PluginPod): PluginPod {
  const { paths, nodeSelector, tolerations } = plugin;
  return {
    ...plugin,
    paths: sharedJson(paths),
    nodeSelector: sharedJson(nodeSelector),
    tolerations: sharedJson(tolerations),
  };
}

export const parseLifecyclePod: Parser<WatchedPod> = (object, id) => {
  const startup = readStartup(object);
  const ending = readEnding(object);
  const plugin = readPluginPod(object, id.key);
  const pod = startup || ending || plugin ? parseAnyPod(object, id) : parsePod(object, id);
  if (!pod || !(startup || plugin || pod.deleting)) return pod;
  return Object.assign(pod, {
    startup,
    ending,
    plugin: plugin && shared(plugin),
    deadlineMs: timeMs(fields(object.metadata).deletionTimestamp),
  });
};

export const parseLifecycleClaim: Parser<Claim> = (object, id) => {
  const claim = parseClaim(object, id);
  const progress = readClaimProgress(object);
  return claim && progress ? { ...claim, progress } : claim;
};

export const parseLifecyclePv: Parser<Pv> = (object, id) => {
  const pv = parsePv(object, id);
  return pv && Object.assign(pv, readPvDetails(object, sharedText));
};
