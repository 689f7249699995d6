// Hides credentials in text from outside: drivers, clouds and kubelets quote their requests and commands in errors.
// The patterns are our own. Those of secretlint and @npmcli/redact know vendors' tokens and miss a password that has
// only its name to show it, and the latter hides every UUID, which is what many disks are called.

import { ERROR_SIGNS } from "../findings/error-signs.ts";
import type { StringMap } from "../volumes/driver.ts";

const HIDDEN = "[hidden]";

const re = String.raw;
/** How the name of a credential ends. `secretName` and `keyFile` do not end so. */
const PASSWORD = re`(?:pass(?:word|wd|phrase)(?:_?in|\d)?|pwd?)`;
const NAME = re`(?:${PASSWORD}|pass|secret(?:_?(?:id|in|out))?|token|key(?:_?base)?|keyring|credentials?|sig|signature|auth)`;
/** With backslashes where JSON is quoted within JSON, or by Go's %q. */
const QUOTE = re`\\{0,7}["']`;
/** From just after its opening quote. It ends with the text if that was cut short. */
const QUOTED = re`(?<=\\{3}")[^]+?(?=\\{3}"|$)|(?<=\\")[^]+?(?=(?<!\\)\\"|$)|(?<=")[^"\\]*(?:\\[^]?[^"\\]*){0,4096}|(?<=')[^']+`;
/** A password may hold punctuation, so only a space or the next pair ends it. */
const BARE = re`(?![\\"'])\S+?(?=(?:[,;&]|\\u0026)[\w.-]{1,40}=|,\\?"|["',:;)}]{0,3}(?:\s|$))`;
/** What a diagnosis needs, though a credential's name comes before it: a path, a disk, a KMS key or a Secret. */
const PUBLIC = [
  re`/(?:etc|var|run|tmp|dev|mnt|home|root|opt|usr|srv)/|arn:|projects/|[\w.-]{0,64}(?:kubernetes|k8s)\.io/`,
  re`(?:vol|pvc)-[0-9a-f]{8}|(?<=secret\W{1,5})[a-z][a-z-]{0,62}/[a-z][a-z0-9.-]{0,252}(?![\w/+=])|\{${QUOTE}`,
].join("|");
const VALUE = re`(?:${QUOTE})?(?!(?<!${PASSWORD}\W{1,9})(?:${PUBLIC}))(${QUOTED}|${BARE})`;
/** Go joins causes with ": ", as in "cannot get secret: connection refused" and "no such secret: ceph-login". */
const PROSE = re`(?<=\s(?:secret|token|key|credentials?|signature|auth): )[a-z]{1,14}(?:-[a-z0-9]{1,14}){0,8}(?![\w+/=-])`;

/**
 * Each hides its one group, which ends the match. Each can fail only within a bounded distance of its start, so the
 * time is linear.
 */
const CARRIERS: readonly RegExp[] = [
  // password=X, "secretKey":"X", userKey:X, --key=X and ?sig=X, but not the key of a map's entry.
  re`${NAME}(?:${QUOTE})?(?:=|%3D| {1,16}= {1,16}| ?=> ?| ?:[ \t]{0,16})(?![ \t]|${PROSE}|\\?"[\w./-]{1,253}\\?",? {0,2}\\?"?value\b)${VALUE}`,
  re`(?:\s-{1,2}[\w-]{0,40}${NAME} +(?!-)|${PASSWORD} (?=${QUOTE}|[^\s\d]{0,64}\d)|sshpass -p ?|\s(?:-u|--user) [^\s:]{1,64}:)${VALUE}`,
  // Entries of a map as protobuf prints them, a container's variables, and iscsiadm's settings.
  re`(?:secrets: ?[<{] ?key: ?\\?"[^"]{0,253}|${NAME}\\?)",? {0,2}\\?"?value\\?"?: ?${VALUE}`,
  re`${PASSWORD} (?:-v|--value)[ =]${VALUE}`,
  // The secrets of a CSI request may be called anything.
  re`(?:secrets|credentials)(?:${QUOTE})?[:=] ?(?:map\[string\]string)?\{(?! ?key:)([^}]+)`,
  re`(?:secrets|credentials)[:=]? ?map\[(?!string\])([^]+?)(?=\](?:[\s,})]|$)|$)`,
  re`<\w{0,40}${NAME}>([^<]+)`,
  re`authorization(?:${QUOTE})?[:=] ?\[?(?:${QUOTE})?(?:(?:Bearer|Basic|Token|Negotiate) )?(?!(?:Bearer|Basic|Token|Negotiate) )((?:\w{1,20} (?=[\w+/=.~:-]{16}))?${BARE})`,
  re`cookie(?:${QUOTE})?: ?(?:${QUOTE})?([^\s"]+(?:(?<=;) [^\s"]+){0,64})`,
  re`\b(?:Bearer|Basic) (?![a-z]{1,15}(?![\w+/=~-]|\.\w))([\w+/=.~-]+)`,
  // A URL's user, who may be a token. Passwords with a slash or an at sign are often left unescaped.
  re`//([^\s/"]{1,512})(?=@)`,
  re`://(?![^\s/@]{0,253}:\d{1,5}/)([^\s/:@]{1,64}:[^\s"]{1,256})(?=@)`,
  re`(?<![^\s"'=])[\w.-]{1,64}:([^\s"/@]{1,256})(?=@(?!sha256:))`,
  // Mount options are each filesystem's own, as in CIFS's user=name%password.
  re`(?:\s-o |mount_?flags\W{1,4})(?=\S{0,256}=)(\S+)`,
  re`PRIVATE KEY-----([^]+?)(?=-----END|$)`,
].map((source) => new RegExp(source, "gi"));

/** Credentials that show what they are: a JWT, and the keys and tokens of Ceph, AWS, Google, Vault and DigitalOcean. */
const TOKENS =
  /(?<![\w-])(eyJ[\w-]{8,}\.[\w.-]+|AQ[A-D][\w+/]{35}==|A[KS]IA[A-Z2-7]{16}|(?:ya29\.|AIza|hv[sb]\.|do[opr]_v1_)[\w.-]{20,})/g;

const SIGNS = ERROR_SIGNS.map(({ source, flags }) => new RegExp(source, `${flags}g`));
/** Shorter values, such as "1" or "no", are hidden only as whole words: inside others they are chance. */
const DISTINCTIVE_LENGTH = 6;
/** Hiding one credential can join two pieces of text into what looks like another. */
const MAX_ROUNDS = 4;

function spellings(value: string): string[] {
  const bytes = new TextEncoder().encode(value);
  const quoted = JSON.stringify(value).slice(1, -1);
  const quotedByGo = quoted.replace(/[<>&]/g, (character) => `\\u00${character.charCodeAt(0).toString(16)}`);
  const inUrl = encodeURIComponent(new TextDecoder().decode(bytes));
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  // A secret can be a whole key or configuration file, of which a driver quotes one line.
  const lines = value.split(/\r?\n/).filter((line) => line.trim().length >= DISTINCTIVE_LENGTH);
  return [value, quoted, quotedByGo, inUrl, inUrl.replaceAll("%20", "+"), base64, ...lines].map((one) => one.trim());
}

type Span = readonly [start: number, end: number];

function* credentialsIn(text: string, known: ReadonlySet<string>): Generator<Span> {
  for (const pattern of [...CARRIERS, TOKENS]) {
    for (const { 0: match, 1: credential = "", index } of text.matchAll(pattern)) {
      yield [index + match.length - credential.length, index + match.length];
    }
  }
  for (const value of known) {
    for (let at = text.indexOf(value); at >= 0; at = text.indexOf(value, at + value.length)) {
      const isInWord = /[A-Za-z0-9]/.test(text.charAt(at - 1) + text.charAt(at + value.length));
      if (value.length >= DISTINCTIVE_LENGTH || !isInWord) yield [at, at + value.length];
    }
  }
}

function hide(text: string, spans: readonly Span[]): string {
  if (spans.length === 0) return text;
  const isHidden = new Uint8Array(text.length);
  for (const [start, end] of spans) isHidden.fill(1, start, end);
  for (const { index } of text.matchAll(/\[hidden\]/g)) isHidden.fill(1, index, index + HIDDEN.length);
  for (const sign of SIGNS) {
    for (const { 0: match, index } of text.matchAll(sign)) isHidden.fill(0, index, index + match.length);
  }
  const pieces: string[] = [];
  for (let at = 0; at < text.length; ) {
    const change = isHidden.indexOf(isHidden[at] ? 0 : 1, at);
    const end = change < 0 ? text.length : change;
    pieces.push(isHidden[at] ? HIDDEN : text.slice(at, end));
    at = end;
  }
  return pieces.join("");
}

/**
 * Call it where outside text comes in, before that is cut short. `sent` has the secrets that the other side was given,
 * which are hidden wherever they stand. Scrubbing twice changes nothing more, and an error keeps its classification.
 */
export function scrub(text: string, sent: StringMap = {}): string {
  const known = new Set(Object.values(sent).flatMap(spellings));
  known.delete("");
  let current = text;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const next = hide(current, [...credentialsIn(current, known)]);
    if (next === current) return current;
    current = next;
  }
  return hide(current, [[0, current.length]]);
}
