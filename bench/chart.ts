import { type Contender, MOORING } from "./contenders.ts";
import type { Results } from "./results.ts";

const WIDTH = 720;
const LEFT = 100;
const LONGEST = 500;
const LINE = 17;

/** One group of bars for each measure, each group on its own scale. A line spans the least to the most. */
export function drawChart(results: Results, contenders: readonly Contender[]): string {
  const shapes: string[] = [];
  let y = 0;
  for (const measure of results.measures().filter(({ isDetail }) => !isDetail)) {
    y += 1.7 * LINE;
    shapes.push(`<text x="10" y="${Math.round(y)}" font-weight="bold">${measure.title}</text>`);
    const present = contenders.filter((contender) => results.has(measure, contender));
    const scale = LONGEST / Math.max(...present.map((contender) => results.quantile(measure, contender, 1)));
    for (const contender of present) {
      y = Math.round(y + LINE);
      const [median, least, most] = [0.5, 0, 1].map((at) =>
        Math.round(results.quantile(measure, contender, at) * scale),
      );
      const fill = contender === MOORING ? "#1f77b4" : "#b8bec6";
      shapes.push(
        `<text x="${LEFT - 6}" y="${y}" text-anchor="end">${contender.name}</text>`,
        `<rect x="${LEFT}" y="${y - 11}" width="${Math.max(median, 1)}" height="13" fill="${fill}"/>`,
        `<path d="M${LEFT + least} ${y - 4.5}H${LEFT + most}" stroke="#222"/>`,
        `<text x="${LEFT + most + 6}" y="${y}">${results.figure(measure, contender, 0.5)} ${measure.unit}</text>`,
      );
    }
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + LINE}" font-family="sans-serif" font-size="12">`,
    "<title>Benchmark medians; shorter is better</title>",
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...shapes,
    "</svg>\n",
  ].join("\n");
}
