/** Undefined if `work` throws. For when the caller words the failure itself, or does not mind it. */
export function attempt<Value>(work: () => Value): Value | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
