export const STYLE = `
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1b2230; --soft: #566072; --line: #c9cfda;
  --code: #eef1f5; --bad: #b4232c; --bad-bg: #fdecec; --wait: #8a5a00; --wait-bg: #fff6df; --good: #17693a; }
@media (prefers-color-scheme: dark) { :root { --page: #12151b; --card: #1b2029; --ink: #e5e9f0; --soft: #a0aabb;
  --line: #465063; --code: #11151c; --bad: #ff8d8d; --bad-bg: #3a1d21; --wait: #f0c261; --wait-bg: #352c15; --good: #74d69b; } }
* { box-sizing: border-box; }
body { margin: 0 auto; padding: 1.5rem 1rem 3rem; max-width: 72rem; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0.2rem 0 1rem; font-size: 1.45rem; line-height: 1.3; }
h2 { margin: 0.5rem 0 1rem; font-size: 1.15rem; line-height: 1.35; }
h3 { margin: 1rem 0 0.25rem; font-size: 0.8rem; letter-spacing: 0.04em; text-transform: uppercase; color: var(--soft); }
h3.do { color: var(--good); } h3.avoid { color: var(--bad); }
p, ul, ol { margin: 0.25rem 0; } ul, ol { padding-left: 1.3rem; } li { margin: 0.2rem 0; }
a { color: inherit; } .soft { color: var(--soft); font-size: 0.87rem; }
nav ol { list-style: none; padding: 0; } nav li { margin: 0.4rem 0; } nav a { text-decoration: none; }
nav a:hover { text-decoration: underline; }
section { margin-top: 1.25rem; padding: 1.1rem 1.25rem; background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
.tag { padding: 0.1rem 0.5rem; border-radius: 4px; font: 600 0.85rem ui-monospace, monospace; white-space: nowrap; }
.critical { color: var(--bad); background: var(--bad-bg); } .warning { color: var(--wait); background: var(--wait-bg); }
pre { margin: 0.35rem 0; padding: 0.45rem 0.65rem; background: var(--code); border-radius: 5px; white-space: pre-wrap;
  font: 0.83rem/1.45 ui-monospace, monospace; user-select: all; }
.words { display: grid; grid-template-columns: 1fr 1fr; gap: 0 2rem; } .words > * { min-width: 0; }
details { border-top: 1px solid var(--line); padding: 0.45rem 0; } summary { cursor: pointer; }
.chain { display: grid; grid-template-columns: 1.1fr 0.9fr 1.1fr 2.1fr; gap: 0 1.5rem; align-items: center; margin: 0.6rem 0; }
.column { display: grid; gap: 0.6rem; min-width: 0; position: relative; }
.end { display: grid; grid-template-columns: 1fr 1.3fr; gap: 1.5rem; align-items: center; }
.link { position: relative; min-width: 0; padding: 0.4rem 0.6rem; border: 1.5px solid var(--line); border-radius: 6px; background: var(--card); }
.link b, .link span { display: block; line-height: 1.35; } .link b { font-size: 0.9rem; }
.link span { color: var(--soft); font-size: 0.78rem; }
.link .kind { font-size: 0.68rem; letter-spacing: 0.05em; text-transform: uppercase; }
.link::before, .link::after { content: ""; position: absolute; top: 50%; width: 0.85rem; border-top: 2px solid var(--line); }
.link::before { right: 100%; } .link::after { left: 100%; }
.pods .link::before, .end .link:last-child::after { display: none; }
.fan::before { content: ""; position: absolute; top: 25%; bottom: 25%; border-left: 2px solid var(--line); }
.fan { grid-auto-rows: 1fr; gap: 0; align-items: center; } .fan > * { margin: 0.3rem 0; }
.fan3::before { top: 16.67%; bottom: 16.67%; } .fan4::before { top: 12.5%; bottom: 12.5%; }
.pods.fan::before { right: -0.8rem; } .ends.fan::before { left: -0.8rem; }
.link.waiting { border: 1.5px dashed var(--wait); background: var(--wait-bg); } .link.waiting .kind { color: var(--wait); }
.link.broken { border: 2px solid var(--bad); background: var(--bad-bg); } .link.broken .kind { color: var(--bad); font-weight: 700; }
.link.broken::before, .pods .link.broken::after { border-top: 3px dotted var(--bad); }
@media (max-width: 50rem) { .words, .chain { grid-template-columns: 1fr; } .chain { gap: 0.9rem; } .fan::before { display: none; }
  .chain > .column + .column::after { content: ""; position: absolute; left: 50%; top: -0.9rem; height: 0.9rem; border-left: 2px solid var(--line); }
  .column > .link::before, .column > .link::after, .end .link:first-child::before { display: none; } section { padding: 0.9rem 0.8rem; } }
@media print { body { background: none; } section { break-inside: avoid; } }
`;
