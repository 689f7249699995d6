import { setFlagsFromString } from "node:v8";

const LARGE_AFTER_MS = 1_000;

/**
 * On a machine with memory to spare, V8 lets the heap grow to several times what is alive before it collects.
 * Changing a flag voids Node's code cache, so it waits until the work has proved large.
 */
export function keepHeapSmall(): void {
  setTimeout(() => setFlagsFromString("--heap-growing-percent=30"), LARGE_AFTER_MS).unref();
}
