// Parsers that also keep what findings about binding, mounting, resizing and deletion read. For an object with none
// of those under way, that is next to nothing.

import { type Fields, fields, timeMs } from "../../core/facts/fields.ts";
import {
  type PvDetails,
  readClaimProgress,
  readEnding,
  readPvDetails,
  readStartup,
} from "../../core/facts/lifecycle.ts";
import type { ObjectFacts, PvFacts } from "../../core/facts/objects.ts";
import { type PluginPod, readPluginPod } from "../../core/facts/plugin-pods.ts";
import type { Claim, Pod } from "../../core/findings/lifecycle/view.ts";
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

export function parseLifecycleClaim(object: Fields, id: ObjectFacts): Claim {
  const claim = parseClaim(object, id);
  const progress = readClaimProgress(object);
  return progress ? Object.assign(claim, { progress }) : claim;
}

export function parseLifecyclePv(object: Fields, id: ObjectFacts): PvFacts & PvDetails {
  return Object.assign(parsePv(object, id), readPvDetails(object, sharedText));
}
