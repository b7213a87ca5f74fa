// A page about two runs. Every verdict is the command's, so that the page cannot contradict it.

import { changeColor, neutralColor } from "./colors.js";
import { byId } from "./dom.js";
import { sumByNode } from "./sums.js";
import { MODULE_COLUMN, NAME_COLUMN } from "./table.js";
import { duration, relativeChange, signedDuration } from "./text.js";
import { change, view } from "./view.js";

/**
 * @import { Box } from "./boxes.js"
 * @import { Subject } from "./main.js"
 * @import { Comparison, Measure } from "./model.js"
 * @import { Column } from "./table.js"
 */

/** @param {Comparison} comparison @returns {Subject} */
export function comparisonSubject({ selfWeights, changes }) {
  const [before, after] = selfWeights.map((weights) => sumByNode(Float64Array.from(weights)));
  const byWidths = {
    before: { shown: before, other: after },
    after: { shown: after, other: before },
  };
  /** @type {number[]} */
  const ranks = [];
  for (const [rank, { func }] of changes.entries()) ranks[func] = rank;
  /** Its own time can be faster while its total is slower. @param {number} func */
  const verdictsOf = (func) => {
    const { verdict, own, total } = changes[ranks[func]];
    const opposite = verdict.endsWith("slower") ? "faster" : "slower";
    return [verdict, ...[own.verdict, total.verdict].filter((it) => it.endsWith(opposite))];
  };
  /** A box has its function's verdict only if it moved that way itself. @param {Box} box */
  const verdictOfBox = ({ func, weight, otherWeight }) => {
    const [before, after] = inOrder(weight, otherWeight);
    if (before === after || ranks[func] === undefined) return "";
    return verdictsOf(func).find((it) => it.endsWith(after > before ? "slower" : "faster")) ?? "";
  };
  document.body.classList.add("comparison");
  byId("legend").hidden = false;
  byId("widths").hidden = false;
  byId("widths").onclick = () => change({ before: !view.before });
  return {
    weigh() {
      byId("widths").ariaPressed = String(view.before);
      return view.before ? byWidths.before : byWidths.after;
    },
    tabulate({ shown, other }, _, isZoomed) {
      /** @param {"own" | "total"} kind @returns {(func: number) => Measure} */
      const measureOf = (kind) => (func) => {
        if (!isZoomed) return changes[ranks[func]][kind];
        const sums = kind === "own" ? "self" : "total";
        const [before, after] = inOrder(shown[sums][func], other?.[sums][func] ?? 0);
        return { before, after, noise: 0, verdict: "" };
      };
      /** @type {Column} */
      const verdicts = {
        heading: "Verdict",
        style: "word",
        text: (func) => verdictsOf(func).join(", "),
        tone: (func) => toneOf(verdictsOf(func)[0]) || "note",
        value: (func) => -ranks[func],
      };
      const figures = [
        ...changeColumns("Self", measureOf("own")),
        ...changeColumns("Total", measureOf("total")),
      ];
      return {
        columns: [verdicts, ...figures, NAME_COLUMN, { ...MODULE_COLUMN, style: "origin extra" }],
        functions: changes
          .map(({ func }) => func)
          .filter((it) => shown.total[it] || other?.total[it]),
      };
    },
    zoomNote: () => "Times within the zoom, and verdicts of the whole run",
    color(box, dark) {
      const verdict = verdictOfBox(box);
      return verdict ? changeColor(verdict, dark) : neutralColor(dark);
    },
    paleShare: () => 0,
    boxFigures: (box) => describeChange(box.weight, box.otherWeight, verdictOfBox(box)),
    matchFigures: (weight, otherWeight) => describeChange(weight, otherWeight, ""),
    callFigures(weight, otherWeight) {
      const [before, after] = inOrder(weight, otherWeight);
      return [duration(before), `→ ${duration(after)}`, relativeChange(before, after)];
    },
  };
}

/** Before, then after. @param {number} weight @param {number} otherWeight */
function inOrder(weight, otherWeight) {
  return view.before ? [weight, otherWeight] : [otherWeight, weight];
}

/** @param {number} weight @param {number} otherWeight @param {string} verdict */
function describeChange(weight, otherWeight, verdict) {
  const [before, after] = inOrder(weight, otherWeight);
  const remarks = [signedDuration(after - before), relativeChange(before, after), verdict];
  return `${duration(before)} → ${duration(after)} (${remarks.filter(Boolean).join(", ")})`;
}

/** @param {string} verdict */
function toneOf(verdict) {
  return /slower|faster/.test(verdict) ? verdict : "";
}

/** @param {string} kind @param {(func: number) => Measure} measureOf @returns {Column[]} */
function changeColumns(kind, measureOf) {
  /**
   * @param {string} heading @param {string} style
   * @param {(measure: Measure) => number} value @param {(measure: Measure) => string} text
   * @returns {Column}
   */
  const column = (heading, style, value, text) => ({
    heading: `${kind} ${heading}`,
    style: `figure ${style}`,
    value: (func) => value(measureOf(func)),
    text: (func) => text(measureOf(func)),
  });
  /** @param {number} func */
  const tone = (func) => toneOf(measureOf(func).verdict);
  /** @param {Measure} measure */
  const growth = ({ before, after }) => after - before;
  /** @param {Measure} measure */
  const ratio = ({ before, after }) => (before === after ? 1 : after / before);
  /** @param {Measure} measure */
  const noiseText = ({ noise }) => (noise > 0 ? `±${duration(noise)}` : "");
  return [
    column(
      "before",
      "minor first",
      (it) => it.before,
      (it) => duration(it.before),
    ),
    column(
      "after",
      "minor",
      (it) => it.after,
      (it) => duration(it.after),
    ),
    { ...column("change", "time", growth, (it) => signedDuration(growth(it))), tone },
    { ...column("%", "", ratio, (it) => relativeChange(it.before, it.after)), tone },
    column("noise", "extra note", (it) => it.noise, noiseText),
  ];
}
