// Label selectors, as text and as objects. Kubernetes' JavaScript client passes them on, and has no parser for them.
import { type Fields, fields, items, text, textMap, texts } from "./fields.ts";

export type Labels = Readonly<Record<string, string>>;
export type Selector = (labels: Labels) => boolean;

export interface Requirement {
  readonly key: string;
  readonly operator: string;
  readonly values: readonly string[];
}

const NAME = "[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?";
const KEY = `((?:[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?/)?${NAME})`;
const VALUE = new RegExp(`^(${NAME})?$`);
const PRESENCE = new RegExp(`^(!?)\\s*${KEY}$`);
const COMPARISON = new RegExp(`^${KEY}\\s*(==|=|!=|>|<)(.*)$`);
const MEMBERSHIP = new RegExp(`^${KEY}\\s+(in|notin)\\s*\\((.*)\\)$`);
const INTEGER = /^\d+$/;
const OPERATORS: Labels = { "=": "In", "==": "In", in: "In", "!=": "NotIn", notin: "NotIn", ">": "Gt", "<": "Lt" };

export function labelIn(labels: Labels, key: string): string | undefined {
  return Object.hasOwn(labels, key) ? labels[key] : undefined;
}

/** `value` is the label's, or undefined without it. An operator that we do not know excludes nothing. */
export function meets(value: string | undefined, { operator, values }: Requirement): boolean {
  const [operand = ""] = values;
  switch (operator) {
    case "In":
      return value !== undefined && values.includes(value);
    case "NotIn":
      return value === undefined || !values.includes(value);
    case "Exists":
      return value !== undefined;
    case "DoesNotExist":
      return value === undefined;
    case "Gt":
    case "Lt":
      if (value === undefined || !INTEGER.test(value) || !INTEGER.test(operand)) return false;
      return operator === "Gt" ? BigInt(value) > BigInt(operand) : BigInt(value) < BigInt(operand);
    default:
      return true;
  }
}

function allOf(requirements: readonly Requirement[]): Selector {
  return (labels) => requirements.every((requirement) => meets(labelIn(labels, requirement.key), requirement));
}

export function readRequirement(expression: unknown): Requirement {
  const { key, operator, values } = fields(expression);
  return { key: text(key), operator: text(operator), values: texts(values) };
}

/** An object's `selector`. An empty one selects everything. */
export function readSelector({ matchLabels, matchExpressions }: Fields): Selector {
  const equalities = Object.entries(textMap(matchLabels)).map(([key, value]) => ({
    key,
    operator: "In",
    values: [value],
  }));
  return allOf([...equalities, ...items(matchExpressions).map(readRequirement)]);
}

/** As `kubectl -l` takes it. An empty one selects everything, and text that is no selector gives undefined. */
export function parseSelector(selector: string): Selector | undefined {
  // A comma inside brackets separates values, not requirements.
  const parts = selector.trim() === "" ? [] : selector.split(/,(?![^(]*\))/);
  const requirements = parts.flatMap((part) => parseRequirement(part.trim()) ?? []);
  return requirements.length === parts.length ? allOf(requirements) : undefined;
}

function parseRequirement(part: string): Requirement | undefined {
  const [, negation, present] = PRESENCE.exec(part) ?? [];
  if (present !== undefined) return { key: present, operator: negation ? "DoesNotExist" : "Exists", values: [] };
  const [, key, sign = "", operand = ""] = COMPARISON.exec(part) ?? MEMBERSHIP.exec(part) ?? [];
  const values = operand.split(",").map((value) => value.trim());
  const isValid = values.every((value) => (sign === ">" || sign === "<" ? INTEGER : VALUE).test(value));
  return key !== undefined && isValid ? { key, operator: OPERATORS[sign] ?? "", values } : undefined;
}
