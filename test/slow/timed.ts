export const MINUTE = 60_000;

export async function timed(what: string, work: () => Promise<unknown>) {
  const beganMs = performance.now();
  await work();
  console.info(`${what}: ${((performance.now() - beganMs) / 1_000).toFixed(1)} s`);
}
