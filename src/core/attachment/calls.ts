import { CUT_OFF, IN_USE, THROTTLED } from "../findings/error-signs.ts";

/** The gRPC status codes, which every storage adapter uses to describe a failed call. */
export const Code = {
  OK: 0,
  Canceled: 1,
  Unknown: 2,
  InvalidArgument: 3,
  DeadlineExceeded: 4,
  NotFound: 5,
  AlreadyExists: 6,
  PermissionDenied: 7,
  ResourceExhausted: 8,
  FailedPrecondition: 9,
  Aborted: 10,
  OutOfRange: 11,
  Unimplemented: 12,
  Internal: 13,
  Unavailable: 14,
  DataLoss: 15,
  Unauthenticated: 16,
} as const;

export interface CallError {
  /** Absent when the failure came before any call, such as a missing Secret. */
  readonly code?: number | undefined;
  readonly message: string;
}

export function codeName(code: number): string {
  return Object.entries(Code).find(([, value]) => value === code)?.[0] ?? `Code(${code})`;
}

/** Spelled as Go's gRPC does, because runbooks and alerts match on that text. */
export function describeError({ code, message }: CallError): string {
  return code === undefined ? message : `rpc error: code = ${codeName(code)} desc = ${message}`;
}

/** Most API servers drop `errorCode`, so the code is also read back from the recorded text. */
export function codeInMessage(message: string): number | undefined {
  const name = /^rpc error: code = (\w+)/.exec(message)?.[1];
  return Object.entries(Code).find(([key]) => key === name)?.[1];
}

const UNFINISHED: ReadonlySet<number> = new Set([
  Code.Canceled,
  Code.DeadlineExceeded,
  Code.ResourceExhausted,
  Code.Aborted,
  Code.Unavailable,
]);

export function isThrottled(error: CallError): boolean {
  return THROTTLED.test(error.message);
}

export function isNodeFull(error: CallError): boolean {
  return error.code === Code.ResourceExhausted && !isThrottled(error);
}

/** Whether the error shows that the provider has stopped working on the call. */
export function isRealAnswer(error: CallError, previous?: CallError): boolean {
  // Drivers wrap their own timeouts in Internal while the provider carries on.
  if (CUT_OFF.test(error.message) || isThrottled(error)) return false;
  // gRPC itself can send this code in mid-call, but twice running it is the driver's "node full".
  if (isNodeFull(error)) return previous !== undefined && isNodeFull(previous);
  return error.code === undefined || !UNFINISHED.has(error.code);
}

/** An attach was refused because another machine has the disk. */
export function isInUseError({ code, message }: CallError): boolean {
  return (code ?? codeInMessage(message)) === Code.FailedPrecondition || IN_USE.test(message);
}
