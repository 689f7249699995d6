// What a call to a provider ends in, and the failures that all providers share.
import { Code } from "../../core/attachment/calls.ts";
import { unknownDisk, unknownPower } from "../../core/evidence/clouds/common.ts";
import type { DiskReading, PowerReading } from "../../core/evidence/provider.ts";
import { scrub } from "../../core/facts/scrub.ts";
import type { StringMap } from "../../core/volumes/driver.ts";
import type { Clock, Random } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";

export interface ProviderEnv {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
}

export interface Failure {
  readonly ok: false;
  /** A gRPC code. Unavailable is worth another try, and ResourceExhausted means that the caller is throttled. */
  readonly code: number;
  readonly message: string;
  /** The provider's own name for the error. */
  readonly reason?: string | undefined;
  /** How long a provider that throttled a read wants to be left alone about that resource. */
  readonly retryAfterMs?: number | undefined;
  /** Nothing reached the provider, since `maySend` said no. */
  readonly isUnsent?: boolean;
}

export type Outcome<Value> = { readonly ok: true; readonly value: Value } | Failure;

export const DONE: Outcome<undefined> = { ok: true, value: undefined };

export function failure(code: number, message: string, reason?: string): Failure {
  return { ok: false, code, message, reason };
}

export function noAnswer(from: string): Failure {
  return failure(Code.DeadlineExceeded, `timed out waiting for ${from}`);
}

/** Its message is our own, and has no password. */
export class ProxyError extends Error {}

/** Only the system's error code is kept: a library's message may quote a request or a reply, credentials included. */
export function unreachable(service: string, error: unknown): Failure {
  if (error instanceof ProxyError)
    return failure(Code.Unavailable, `cannot reach ${service}: ${error.message}; check HTTPS_PROXY and NO_PROXY`);
  const { code } = Object(error) as { code?: unknown };
  const cause = typeof code === "string" && /^[A-Z][A-Z_]+$/.test(code) ? code : "no usable reply";
  return failure(Code.Unavailable, `cannot reach ${service} (${cause}); check the network and the endpoint setting`);
}

const MAX_QUOTED_LENGTH = 400;

/** A provider's message as one short line without secrets. `sent` holds the secrets that the request carried. */
export function inOneLine(text: string, sent?: StringMap): string {
  return scrub(text, sent)
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .slice(0, MAX_QUOTED_LENGTH);
}

/** A missing permission or bad credentials. */
function isDenial({ code }: Failure): boolean {
  return code === Code.PermissionDenied || code === Code.Unauthenticated;
}

export type DenialLog = (outcome: Outcome<unknown>) => void;

/** Logs a missing permission or bad credentials, once for each message however often it recurs. */
export function denialLog(log: Log, provider: string): DenialLog {
  const logged = new Set<string>();
  return (outcome) => {
    if (outcome.ok || !isDenial(outcome)) return;
    if (!logged.has(outcome.message)) log.warn({ provider }, outcome.message);
    logged.add(outcome.message);
  };
}

/** The reading of a machine whose lookup failed. */
export function unreadPower(failed: Failure): PowerReading {
  return { ...unknownPower(failed.message), ...(isDenial(failed) && { isRefused: true }) };
}

/** The reading of a disk whose lookup failed. A handle that names no disk will fail for ever. */
export function unreadDisk({ code, message }: Failure): DiskReading {
  return code === Code.InvalidArgument ? unknownDisk(message) : { state: "unknown", detail: message, isUnread: true };
}
