// What `doctor`, `explain` and `dump` share: opening what they read, and closing it again.

import { SetupError } from "../../adapters/kube/http/setup-error.ts";
import { IntakeError } from "../../snapshot/intake.ts";
import type { Source } from "../../snapshot/look.ts";
import type { Log, LogFields } from "../../util/log.ts";
import { escapeControls } from "../../util/text.ts";
import { UsageError } from "../../util/usage-error.ts";
import { VERSION } from "../../util/version.ts";
import type { LookFlags } from "../doctor/flags.ts";
import { providerSettings } from "./cloud-flags.ts";
import { keepHeapSmall } from "./heap.ts";

export interface Streams {
  out(text: string): void;
  err(text: string): void;
}

export function say({ err }: Streams, line: string): void {
  err(`mooring: ${escapeControls(line)}\n`);
}

/** A provider's warnings, as plain lines. */
function plainLog(streams: Streams): Log {
  const tell = ({ error }: LogFields, message: string): void =>
    say(streams, typeof error === "string" ? `${message}: ${error}` : message);
  return { debug: () => {}, info: () => {}, warn: tell, error: tell };
}

export async function withSource(
  flags: LookFlags,
  streams: Streams,
  use: (source: Source) => Promise<number>,
): Promise<number> {
  const settings = providerSettings(flags);
  const namespace = flags.namespace || undefined;
  const opened: { close(): void }[] = [];
  keepHeapSmall();
  try {
    const read = await openReader(flags, namespace, opened);
    const provider = settings && (await (await import("./open-provider.ts")).openProvider(settings, plainLog(streams)));
    if (provider) opened.push(provider);
    const told = new Set<string>();
    const readAndWarn: Source["read"] = async (sink) => {
      const intake = await read(sink);
      for (const warning of intake.warnings) if (!told.has(warning)) say(streams, warning);
      for (const warning of intake.warnings) told.add(warning);
      return intake;
    };
    return await use({ read: readAndWarn, namespace, nowMs: flags.now, provider });
  } catch (error) {
    throw error instanceof IntakeError || error instanceof SetupError ? new UsageError(error.message) : error;
  } finally {
    for (const one of opened) one.close();
  }
}

/** Each reader is imported only when it is used, as a small dump should be answered at once. */
async function openReader(
  { filename, kubeconfig, context }: LookFlags,
  namespace: string | undefined,
  opened: { close(): void }[],
): Promise<Source["read"]> {
  if (filename) {
    const { readDumps } = await import("../../snapshot/files/read-dumps.ts");
    return (sink) => readDumps(filename, sink);
  }
  const { loadClusterAccess } = await import("../../adapters/kube/http/kubeconfig.ts");
  const { HttpTransport } = await import("../../adapters/kube/http/http-transport.ts");
  const { readLive } = await import("../../snapshot/read-live.ts");
  const access = loadClusterAccess({ kubeconfig, context, env: process.env });
  const transport = new HttpTransport(access, { userAgent: `mooring/${VERSION} (doctor)` });
  opened.push(transport);
  return (sink) => readLive(transport, { namespace }, sink);
}
