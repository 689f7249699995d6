import { look } from "../../snapshot/look.ts";
import { screenOf } from "../../util/screen.ts";
import type { LookFlags } from "../doctor/flags.ts";
import { Exit } from "../shared/exit.ts";
import { type Streams, withSource } from "../shared/looking.ts";
import { explain as explainTarget } from "./explanation.ts";
import { parseTarget } from "./target.ts";
import { explanationAsText } from "./view.ts";

export function explain(object: string, name: string | undefined, flags: LookFlags, streams: Streams): Promise<number> {
  return withSource(flags, streams, async (source) => {
    const target = parseTarget(object, name);
    // The namespace says where the object is. What keeps its volume may be anywhere.
    const examination = await look({ ...source, namespace: undefined });
    const explanation = explainTarget(target, source.namespace, examination);
    streams.out(explanationAsText(explanation, screenOf(process.stdout, process.env)));
    return Exit.ok;
  });
}
