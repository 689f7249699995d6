import { readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import ts from "typescript";
import { fail, ROOT } from "./install.js";

/**
 * The types of src/index.ts and of the files that those types import. `tsc` would declare all of src.
 * @param {string} folder @returns {{ path: string, contents: string }[]}
 */
export function declarations(folder) {
  const sources = new Set([join(ROOT, "src", "index.ts")]);
  const files = [];
  for (const fileName of sources) {
    const name = relative(join(ROOT, "src"), fileName);
    const { outputText, diagnostics = [] } = ts.transpileDeclaration(readFileSync(fileName, "utf8"), { fileName });
    for (const { messageText } of diagnostics) {
      fail(`cannot declare src/${name}: ${ts.flattenDiagnosticMessageText(messageText, " ")}`);
    }
    for (const { fileName: imported } of ts.preProcessFile(outputText).importedFiles) {
      if (!imported.startsWith(".")) fail(`the types of src/${name} need ${imported}, which users may not have`);
      sources.add(join(dirname(fileName), imported));
    }
    files.push({ path: join(folder, name.replace(/ts$/, "d.ts")), contents: outputText.replaceAll('.ts";', '.js";') });
  }
  return files;
}
