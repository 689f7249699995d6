import { InvalidArgumentError } from "commander";
import { parseSelector, type Selector } from "../../core/facts/labels.ts";

export function labelSelector(text: string): Selector {
  const selector = parseSelector(text);
  if (selector) return selector;
  throw new InvalidArgumentError("Give a label selector as for kubectl -l, such as 'pool=db,zone in (a,b),!spot'.");
}
