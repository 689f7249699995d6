import { expect } from "vitest";
import { mooring, reportOf } from "../dumps/mooring.ts";
import { test } from "../lab/fixture.ts";
import { DIRECT } from "../volume-sources.ts";

test("an iSCSI PV with ReadWriteOnce and ReadOnlyMany is shared by readers, and not by writers", async ({
  lab,
  a,
  b,
}) => {
  const options = { ...DIRECT[0], accessModes: ["ReadWriteOnce", "ReadOnlyMany"] };
  const volume = await lab.volume(options);
  const persistentVolumeClaim = { claimName: volume.claim, readOnly: true };
  const reading = { spec: { volumes: [{ name: volume.name, persistentVolumeClaim }] } };
  // Made first, so that they come in the protobuf list.
  const readers = [await lab.pod(a, volume, reading), await lab.pod(b, volume, reading)];
  const controller = await lab.controller();
  for (const pod of readers) await lab.running(pod);
  const codesInDump = () => {
    const { stdout } = mooring(["dump", `--kubeconfig=${lab.plane.adminKubeconfig}`]);
    const later = new Date(Date.now() + 600_000).toISOString();
    return reportOf(["-f", "-", `--now=${later}`], stdout).findings.map(({ code }) => code);
  };
  expect(codesInDump()).toEqual([]);

  await lab.run(a, volume);
  await controller.finding("multi-attach", volume);
  expect(codesInDump()).toEqual(["multi-attach"]);
  expect([await lab.isReported(volume, a), await lab.isReported(volume, b)]).toEqual([true, true]);

  await lab.deletePod(readers[1]);
  await lab.released(volume, b);
  await lab.pod(b, volume);
  await lab.barrier(b);
  expect(await lab.isReported(volume, b)).toBe(false);
});
