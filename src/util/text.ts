/** Characters that move a terminal's cursor, start an escape sequence, break a line or reverse its text. */
const CONTROLS = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** The escapes are JSON's, so a line of JSON stays valid and means the same. */
export function escapeControls(text: string): string {
  return text.replace(CONTROLS, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
