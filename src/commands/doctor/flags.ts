import { INPUT_FLAGS, PROVIDER_FLAGS } from "../shared/flags.ts";
import { choiceFlag, switchFlag, type Usage, type ValuesOf } from "../shared/usage.ts";

export type DoctorFlags = ValuesOf<typeof DOCTOR.flags>;

export const DOCTOR = {
  name: "doctor",
  description: "say which volumes are stuck, why, and what is safe to do",
  flags: {
    ...INPUT_FLAGS,
    ...PROVIDER_FLAGS,
    output: choiceFlag("-o, --output <format>", "what to print", ["text", "json", "html"]),
    watch: { ...switchFlag("-w, --watch", "keep the view current until interrupted"), conflicts: ["filename", "now"] },
  },
  notes: `
It only reads. It exits 0 when nothing is stuck, 1 with findings, and 2 when it
could not tell.

Examples:
  mooring doctor
  mooring doctor -n shop --watch
  mooring doctor --cloud aws --cluster-id prod
  mooring doctor -f dump.yaml -f volumes.json -o html > report.html`,
} satisfies Usage;
