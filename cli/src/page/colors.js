// A box's colour: by its module, or in a comparison by its change.

import { data, nameOf } from "./model.js";

const HUES = [24, 205, 150, 268, 345, 180, 85];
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
  if (func < 0 || nameOf(func) === "[unsampled]") return neutralColor(dark);
  if (CUT_STACK_MARKS.includes(nameOf(func))) return dark ? "hsl(45 90% 28%)" : "hsl(48 100% 58%)";
  const hue = hueOfModule.get(data.functions[func][1]) ?? 0;
  // Neighbours from one module differ a little, so that the eye can part them.
  const shade = (Math.imul(func + 1, 0x9e3779b1) >>> 29) - 3.5;
  return dark
    ? `hsl(${hue + 2 * shade} 46% ${33 + shade}%)`
    : `hsl(${hue + 2 * shade} ${hue === HUES[0] ? 92 : 60}% ${77 + shade}%)`;
}

/**
 * 1 for slower, -1 for faster and 0 for neither, by the rule of `diff/noise.rs`.
 * @param {import("./model.js").Comparison} comparison
 * @param {number} func @param {number} before @param {number} after
 */
export function direction({ sampled, grains, threshold, smallestChange }, func, before, after) {
  if (func < 0 || nameOf(func) === "[unsampled]") return 0;
  const share = (before + after) / (sampled[0] + sampled[1]);
  const spread = share * (1 - share);
  const timeVariance = spread * (grains[0] * sampled[0] + grains[1] * sampled[1]);
  const shareVariance = spread * (grains[0] / sampled[0] + grains[1] / sampled[1]);
  const timeNoise = Math.max(threshold * Math.sqrt(timeVariance), smallestChange * before);
  const shareNoise = Math.max(threshold * Math.sqrt(shareVariance), smallestChange * spread);
  const sign = Math.sign(after - before);
  const shareChange = after / sampled[1] - before / sampled[0];
  return Math.abs(after - before) > timeNoise && shareChange * sign > shareNoise ? sign : 0;
}

/** @param {number} sign @param {number} before @param {number} after @param {boolean} dark */
export function changeColor(sign, before, after, dark) {
  if (sign === 0) return neutralColor(dark);
  const strength = Math.min(1, (2 * Math.abs(after - before)) / Math.max(before, after));
  const lightness = dark ? 32 + 12 * strength : 82 - 14 * strength;
  return `hsl(${sign > 0 ? 4 : 214} ${dark ? 62 : 88}% ${lightness}%)`;
}
