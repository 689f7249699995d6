// What the bundle contains of other people's work: their licence texts, and a CycloneDX bill of materials.
// `npm sbom` cannot tell the bundled packages from the tools. @cyclonedx/cyclonedx-esbuild finds the same packages,
// but writes no notices, and names packages and licences in other fields than the released bill does.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./install.js";

/** @typedef {{ name: string, version: string, license: string, texts: string[] }} Package */

/** @param {string} folder @returns {Package} */
function packageIn(folder) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
  return { name, version, license, texts: files.map((file) => readFileSync(join(folder, file), "utf8").trim()) };
}

/** @param {import("esbuild").Metafile} metafile @returns {Package[]} */
function bundledPackages({ outputs }) {
  const inputs = Object.values(outputs).flatMap((output) => Object.entries(output.inputs));
  const folders = inputs.flatMap(([path, { bytesInOutput }]) =>
    bytesInOutput > 0 ? (/^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []) : [],
  );
  const packages = [...new Set(folders)].map((folder) => packageIn(join(ROOT, folder)));
  const distinct = new Map(packages.map((one) => [`${one.name}@${one.version}`, one]));
  return [...distinct].sort(([one], [other]) => (one < other ? -1 : 1)).map(([, one]) => one);
}

/** @param {Package} one @param {string} type @returns {object} */
function component({ name, version, license }, type) {
  const purl = `pkg:npm/${name.replace("@", "%40")}@${version}`;
  return { type, name, version, purl, licenses: [{ expression: license }] };
}

/** @param {import("esbuild").Metafile} metafile @returns {Record<string, string>} Contents by file name. */
export function noticeFiles(metafile) {
  const packages = bundledPackages(metafile);
  const notices = packages.map(({ name, version, license, texts }) =>
    [`===== ${name} ${version} (${license})`, ...texts].join("\n\n"),
  );
  const bill = {
    bomFormat: "CycloneDX",
    specVersion: "1.5",
    version: 1,
    metadata: { component: component(packageIn(ROOT), "application") },
    components: packages.map((one) => component(one, "library")),
  };
  return {
    "NOTICES.txt": `mooring is bundled with these packages, each under its own licence.\n\n${notices.join("\n\n")}\n`,
    "sbom.cdx.json": `${JSON.stringify(bill, undefined, 2)}\n`,
  };
}
