// Not @googleapis/compute: its one generated module is tens of megabytes, and nine of its methods are needed.

import { GoogleAuth, gaxios } from "google-auth-library";
import type { MaySend } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import { type Fields, fields, text } from "../../core/facts/fields.ts";
import { attempt } from "../../util/attempt.ts";
import { UsageError } from "../../util/usage-error.ts";
import { Caller, type ReadContext, type Send } from "../cloud/caller.ts";
import type { Deadline } from "../cloud/deadline.ts";
import {
  type DenialLog,
  denialLog,
  type Failure,
  failure,
  type Outcome,
  type ProviderEnv,
  unreachable,
} from "../cloud/outcome.ts";
import { httpFailure, NO_CREDENTIALS, SERVICE } from "./errors.ts";

const ENDPOINT_VARIABLE = "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE";
const MAX_REPLY_BYTES = 64 * 1024 * 1024;
/** A group's quota is commonly 1,500 calls a minute for the whole project. This takes about half. */
const RATE = { burst: 50, perSecond: 12 };
const SEARCH_RATE = { burst: 20, perSecond: 4 };

/** Calls that share a quota. */
export type Quota = "get" | "list" | "search" | "operation";

export interface Request {
  /** From `projects/` on. */
  readonly path: string;
  readonly query?: Readonly<Record<string, string | undefined>>;
  readonly body?: Fields | undefined;
  readonly permission: string;
  /** The reply's `kind`. Empty lists are left out, so without it any JSON object would pass for "nothing there". */
  readonly kind: string;
}

export class ComputeApi {
  readonly #endpoint = endpointFrom(process.env[ENDPOINT_VARIABLE]);
  readonly #auth = new GoogleAuth({ scopes: "https://www.googleapis.com/auth/cloud-platform" });
  readonly #http = new gaxios.Gaxios();
  readonly #callers: Readonly<Record<Quota | "change", Caller>>;
  readonly #logDenial: DenialLog;

  constructor(env: ProviderEnv) {
    const caller = (rate = RATE): Caller => new Caller(SERVICE, rate, env);
    this.#callers = {
      get: caller(),
      list: caller(),
      search: caller(SEARCH_RATE),
      operation: caller(),
      change: caller(),
    };
    this.#logDenial = denialLog(env.log, "gce");
  }

  /** The project that a handle means when it leaves its own unspecified. */
  async defaultProject(deadline: Deadline): Promise<Outcome<string>> {
    const project = await deadline.race(this.#auth.getProjectId().catch(() => undefined));
    if (project) return { ok: true, value: project };
    return failure(Code.FailedPrecondition, "the handle names no project, and none is known; set GOOGLE_CLOUD_PROJECT");
  }

  get(quota: Quota, request: Request, context: ReadContext): Promise<Outcome<Fields>> {
    return this.#callers[quota].read(context, this.#sender("GET", request));
  }

  /** Unless `isPrompt`, it waits for its turn, and an attach gives way to detaches. */
  post(request: Request, deadline: Deadline, maySend: MaySend, isPrompt = false): Promise<Outcome<Fields>> {
    const send = this.#sender("POST", request);
    if (isPrompt) return this.#callers.change.change(deadline, maySend, send);
    return this.#callers.change.changeInTurn({ priority: request.body ? "bulk" : "urgent", deadline }, maySend, send);
  }

  /** Logs a failure that only a person can mend. */
  report(failed: Failure): Failure {
    this.#logDenial(failed);
    return failed;
  }

  #sender(method: "GET" | "POST", { path, query = {}, body, permission, kind }: Request): Send<Fields> {
    const url = new URL(`${this.#endpoint}${path}`);
    for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, value);
    return async (signal) => {
      // The library's errors may quote a key file or a token request, so none of their text is kept.
      const headers = await this.#auth.getRequestHeaders(url).catch(() => undefined);
      if (headers === undefined) return this.report(NO_CREDENTIALS);
      const token = headers.get("authorization")?.replace(/^Bearer /, "") ?? "";
      try {
        const { status, data } = await this.#http.request<unknown>({
          ...{ url, method, headers, signal, data: body },
          redirect: "error",
          maxContentLength: MAX_REPLY_BYTES,
          validateStatus: () => true,
        });
        if (status !== 200) return this.report(httpFailure(status, data, permission, { token }));
        const isExpected = text(fields(data).kind) === kind;
        return isExpected ? { ok: true, value: fields(data) } : failure(Code.Unknown, `the reply was not ${SERVICE}'s`);
      } catch (error) {
        return unreachable(SERVICE, error);
      }
    };
  }
}

/** As for gcloud, the setting includes the API's version. */
function endpointFrom(setting: string | undefined): string {
  const standard = "https://compute.googleapis.com/compute/v1/";
  if (!setting) return standard;
  const url = attempt(() => new URL(setting));
  if (url === undefined || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) {
    throw new UsageError(`${ENDPOINT_VARIABLE} is not a plain URL; unset it, or give one like ${standard}`);
  }
  return url.href.replace(/\/?$/, "/");
}
