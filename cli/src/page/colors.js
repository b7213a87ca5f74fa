// A box's colour: by its module, or in a comparison by its change.

import { data } from "./model.js";
import { nameOf } from "./names.js";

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

/** @param {string} verdict @param {boolean} dark */
export function changeColor(verdict, dark) {
  const [doubtful, certain] = dark ? ["35% 33%", "65% 42%"] : ["85% 86%", "88% 72%"];
  const hue = verdict.endsWith("slower") ? 4 : 214;
  return `hsl(${hue} ${verdict.startsWith("maybe") ? doubtful : certain})`;
}
