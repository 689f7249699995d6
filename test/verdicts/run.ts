import { expect } from "vitest";
import type { Lab } from "../lab/lab.ts";
import { Mooring } from "../lab/mooring.ts";

/** Runs the built command on the lab to its end, as an administrator unless given a token. */
export async function run(lab: Lab, args: string[], { token = lab.plane.tokens.admin, env = {} } = {}) {
  expect(lab.buildFailure).toBeNull();
  const program = lab.own(new Mooring([...args, `--kubeconfig=${lab.plane.writeKubeconfig({ token })}`], env));
  const { code } = await program.exited;
  return { code, text: program.lines.join(" ").replace(/\s+/g, " "), output: program.output };
}

export const ending = (code: number, text: RegExp) => ({ code, text: expect.stringMatching(text) });

export function ageLease(lab: Lab, { name }: { name: string }, ageMs: number) {
  const renewTime = new Date(Date.now() - ageMs).toISOString().replace("Z", "000Z");
  return lab.api.patch("leases", `kube-node-lease/${name}`, { spec: { renewTime } });
}
