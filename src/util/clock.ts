// Time and chance are passed in, so that the simulator can replay a run exactly.

export type Cancel = () => void;

export interface Clock {
  /** Milliseconds since the epoch, by this machine's clock, which may be wrong or jump. */
  wallMs(): number;
  /** Milliseconds from an arbitrary start. Never goes back. */
  monotonicMs(): number;
  after(delayMs: number, run: () => void): Cancel;
}

/** Uniform in [0, 1). */
export type Random = () => number;
