// What the page is about: one profile, or the comparison of two.

import { changeColor, direction, moduleColor } from "./colors.js";
import { data, gather, sumByFunction, sumByNode } from "./model.js";
import { IDENTITY_COLUMNS } from "./table.js";
import { byId, counted, duration, percent, signedDuration } from "./text.js";
import { Timeline } from "./timeline.js";

/**
 * @typedef {import("./boxes.js").Box} AnyBox
 * @typedef {import("./model.js").Sums} NodeSums
 *
 * @typedef {object} Subject
 * @property {() => {shown: NodeSums, other: NodeSums, functions: number[]}} weigh
 * @property {import("./table.js").Column[]} columns
 * @property {(box: AnyBox, dark: boolean) => string} color
 * @property {(box: AnyBox) => string} figures
 * @property {() => void} resize
 */

/** @param {import("./model.js").Track[]} tracks @param {() => void} reweigh @returns {Subject} */
export function profileSubject(tracks, reweigh) {
  const threads = tracks.filter((track) => track.isThread);
  const timeline = new Timeline(threads, reweigh);
  /** By function. @type {NodeSums} */
  let sums;
  let whole = 0;
  /** @param {string} heading @param {"self" | "total"} kind @returns {Subject["columns"]} */
  const pair = (heading, kind) => [
    {
      heading,
      style: "figure meter",
      text: (func) => percent(sums[kind][func], whole),
      value: (func) => sums[kind][func],
    },
    {
      heading: `${heading} time`,
      style: "figure",
      text: (func) => duration(sums[kind][func]),
      value: (func) => sums[kind][func],
    },
  ];
  return {
    weigh() {
      const { self, samples } = gather(timeline.choice);
      const shown = sumByNode(self);
      sums = sumByFunction(shown);
      whole = shown.total[0];
      byId("selection").textContent = timeline.hasChoice()
        ? `Selected: ${duration(whole)} in ${counted(samples, "sample")}`
        : "Drag to select a range; click a name to select a thread";
      const functions = [...data.functions.keys()].filter((func) => sums.total[func] > 0);
      return { shown, other: shown, functions };
    },
    columns: [
      ...pair("Self", "self"),
      ...pair("Total", "total"),
      ...IDENTITY_COLUMNS,
      {
        heading: "Source",
        style: "origin",
        text: (func) => data.functions[func][2].replace(/.*\//, ""),
      },
    ],
    color: (box, dark) => moduleColor(box.func, dark),
    figures({ weight, view, nodes, parent }) {
      const total = `${duration(weight)} (${percent(weight, whole)})`;
      const hasSelf = parent && !view.inverted;
      return hasSelf ? `${total}, self ${duration(view.shown.self[nodes[0]])}` : total;
    },
    resize: () => timeline.paint(),
  };
}

/**
 * @param {import("./model.js").Comparison} comparison @param {() => void} reweigh
 * @returns {Subject}
 */
export function comparisonSubject(comparison, reweigh) {
  const runs = comparison.selfWeights.map((weights) => sumByNode(Float64Array.from(weights)));
  /** @type {(import("./model.js").Change & {rank: number})[]} */
  const changes = [];
  for (const [rank, change] of comparison.changes.entries())
    changes[change.func] = { ...change, rank };
  let showsBefore = false;
  byId("timeline").hidden = true;
  byId("legend").hidden = false;
  byId("widths").hidden = false;
  byId("widths").onclick = () => {
    showsBefore = !showsBefore;
    byId("widths").ariaPressed = String(showsBefore);
    reweigh();
  };
  /** @param {AnyBox} box */
  const judge = (box) => {
    const { weight, otherWeight } = box;
    const [before, after] = showsBefore ? [weight, otherWeight] : [otherWeight, weight];
    return { before, after, verdict: direction(comparison, box, before, after) };
  };
  /** @param {string} heading @param {(change: import("./model.js").Change) => number} pick */
  const figure = (heading, pick, format = duration) => ({
    heading,
    style: "figure",
    text: (/** @type {number} */ func) => format(pick(changes[func])),
    value: (/** @type {number} */ func) => pick(changes[func]),
  });
  return {
    weigh() {
      const [shown, other] = showsBefore ? runs : [runs[1], runs[0]];
      return { shown, other, functions: comparison.changes.map(({ func }) => func) };
    },
    columns: [
      {
        heading: "Verdict",
        style: "word",
        text: (func) => changes[func].verdict,
        tone: (func) => (changes[func].verdict.startsWith("with") ? "note" : changes[func].verdict),
        value: (func) => -changes[func].rank,
      },
      figure("Self before", ({ before }) => before),
      figure("Self after", ({ after }) => after),
      figure("Change", ({ before, after }) => after - before, signedDuration),
      figure("Noise", ({ noise }) => noise),
      ...IDENTITY_COLUMNS,
    ],
    color: (box, dark) => changeColor(judge(box).verdict, dark),
    figures(box) {
      const { before, after, verdict } = judge(box);
      const words = [", faster", ", maybe faster", "", ", maybe slower", ", slower"][verdict + 2];
      return `${duration(before)} → ${duration(after)} (${signedDuration(after - before)}${words})`;
    },
    resize() {},
  };
}
