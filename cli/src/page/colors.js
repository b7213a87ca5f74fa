// A box's colour: by its module, or in a comparison by its change.

import { data, nameOf } from "./model.js";

const HUES = [24, 205, 150, 268, 345, 180, 85];
const NOT_CODE = ["[unsampled]", "[unseen]", "[stopped]", "[waiting for a CPU]"];
const CUT_STACK_MARKS = ["[truncated]", "[faulted]", "[unreadable]"];

/** The module with the most functions, which is usually the program, gets the first hue. */
const modules = [...Map.groupBy(data.functions, ([, module]) => module)];
modules.sort((a, b) => b[1].length - a[1].length);
const hueOfModule = new Map(modules.map(([module], rank) => [module, HUES[rank % HUES.length]]));

export function isDark() {
  const chosen = document.documentElement.dataset.theme;
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

/** @param {boolean} dark */
export function neutralColor(dark) {
  return dark ? "hsl(220 10% 27%)" : "hsl(220 14% 88%)";
}

/** @param {number} func @param {boolean} dark */
export function moduleColor(func, dark) {
  if (func < 0 || NOT_CODE.includes(nameOf(func))) return neutralColor(dark);
  if (CUT_STACK_MARKS.includes(nameOf(func))) return dark ? "hsl(45 90% 28%)" : "hsl(48 100% 58%)";
  const hue = hueOfModule.get(data.functions[func][1]) ?? 0;
  // Neighbours from one module differ a little, so that the eye can part them.
  const shade = (Math.imul(func + 1, 0x9e3779b1) >>> 29) - 3.5;
  return dark
    ? `hsl(${hue + 2 * shade} 46% ${33 + shade}%)`
    : `hsl(${hue + 2 * shade} ${hue === HUES[0] ? 92 : 60}% ${77 + shade}%)`;
}

/**
 * 2 for slower, 1 for maybe, 0 for neither and so on to -2, by the rule of `diff/noise.rs`.
 * @param {import("./model.js").Comparison} comparison
 * @param {import("./boxes.js").Box} box @param {number} before @param {number} after
 */
export function direction(comparison, box, before, after) {
  if (box.func < 0 || nameOf(box.func) === "[unsampled]") return 0;
  const { sampled, grains, threshold, selfSwitches, totalSwitches } = comparison;
  const share = (before + after) / (sampled[0] + sampled[1]);
  const spread = share * (1 - share);
  const draws = [sampled[0] / grains[0], sampled[1] / grains[1]];
  const seen = box.view.inverted
    ? box.leaves.reduce((sum, leaf) => sum + selfSwitches[leaf], 0)
    : totalSwitches[box.nodes[0]];
  const mixing = Math.min(
    1,
    (seen + comparison.unseenSwitches) / (2 * spread * (draws[0] + draws[1])),
  );
  const variances = draws.map((count) => (mixing * spread) / count);
  const floor =
    mixing * comparison.smallestChange + (1 - mixing) * comparison.smallestStretchChange;
  const timeVariance = variances[0] * sampled[0] ** 2 + variances[1] * sampled[1] ** 2;
  const timeNoise = Math.max(threshold * Math.sqrt(timeVariance), floor * before);
  const shareNoise = Math.max(threshold * Math.sqrt(variances[0] + variances[1]), floor * spread);
  const sign = Math.sign(after - before);
  const shareChange = after / sampled[1] - before / sampled[0];
  const change = Math.abs(after - before);
  if (change <= timeNoise || shareChange * sign <= shareNoise) return 0;
  return sign * (change > Math.min(before, after) / Math.sqrt(Math.max(1, seen / 4)) ? 2 : 1);
}

/** @param {number} verdict As `direction` gives it. @param {boolean} dark */
export function changeColor(verdict, dark) {
  if (verdict === 0) return neutralColor(dark);
  const tones = dark ? ["35% 33%", "65% 42%"] : ["85% 86%", "88% 72%"];
  return `hsl(${verdict > 0 ? 4 : 214} ${tones[Math.abs(verdict) - 1]})`;
}
