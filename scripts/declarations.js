import { dirname, join, relative, resolve } from "node:path";
import ts from "typescript";
import { fail, ROOT } from "./install.js";

const SOURCES = join(ROOT, "src");
const ENTRY = join(SOURCES, "index.ts");

/** @returns {ts.Program} Our sources without any package's types, which are most of what `tsc` takes to load. */
function loadSources() {
  const { config } = ts.readConfigFile(join(ROOT, "tsconfig.json"), ts.sys.readFile);
  const overrides = { types: [], noEmit: false, noCheck: true, declaration: true, emitDeclarationOnly: true };
  const { options } = ts.convertCompilerOptionsFromJson({ ...config.compilerOptions, ...overrides }, ROOT);
  const fileExists = (path) => !relative(ROOT, path).includes("node_modules") && ts.sys.fileExists(path);
  return ts.createProgram([ENTRY], options, { ...ts.createCompilerHost(options), fileExists });
}

/**
 * The types of src/index.ts, and of the files that those types import.
 * @param {string} folder @returns {{ path: string, contents: string }[]}
 */
export function declarations(folder) {
  const program = loadSources();
  const needed = new Set([ENTRY]);
  const files = [];
  for (const source of needed) {
    const name = relative(SOURCES, source);
    const { diagnostics } = program.emit(program.getSourceFile(source), (_, text) => {
      for (const { fileName } of ts.preProcessFile(text).importedFiles) {
        if (!fileName.startsWith(".")) fail(`the types of src/${name} need ${fileName}, which users may not have`);
        needed.add(resolve(dirname(source), fileName));
      }
      files.push({ path: join(folder, name.replace(/ts$/, "d.ts")), contents: text.replaceAll('.ts"', '.js"') });
    });
    for (const { messageText } of diagnostics) {
      fail(`cannot declare src/${name}: ${ts.flattenDiagnosticMessageText(messageText, " ")}`);
    }
  }
  return files;
}
