// A page about one profile: its figures are shares of the chosen samples.

import { moduleColor } from "./colors.js";
import { data } from "./model.js";
import { MODULE_COLUMN, NAME_COLUMN } from "./table.js";
import { duration, percent } from "./text.js";
import { Timeline } from "./timeline.js";

/**
 * @import { Subject } from "./main.js"
 * @import { Column } from "./table.js"
 */

/** @type {Column} */
const SOURCE_COLUMN = {
  heading: "Source",
  style: "origin extra",
  text: (func) => data.functions[func][2].replace(/.*\//, ""),
};

/** @returns {Subject} */
export function profileSubject() {
  const timeline = new Timeline();
  let selected = 0;
  return {
    weigh() {
      const weights = timeline.weigh();
      selected = weights.shown.total[0];
      return weights;
    },
    tabulate({ shown }, whole) {
      /** @param {string} heading @param {Float64Array} sums @returns {Column[]} */
      const pair = (heading, sums) => [
        {
          heading,
          style: "figure meter",
          text: (func) => percent(sums[func], whole),
          value: (func) => sums[func],
          ties: shown.total,
        },
        {
          heading: `${heading} time`,
          style: "figure time",
          text: (func) => duration(sums[func]),
          value: (func) => sums[func],
          ties: shown.total,
        },
      ];
      const figures = [...pair("Self", shown.self), ...pair("Total", shown.total)];
      return {
        columns: [...figures, NAME_COLUMN, MODULE_COLUMN, SOURCE_COLUMN],
        functions: [...data.functions.keys()].filter((func) => shown.total[func] > 0),
      };
    },
    zoomNote: (whole) => `Within the zoom: ${duration(whole)} is 100%`,
    color: (box, dark) => moduleColor(box.func, dark),
    paleShare: ({ weight, otherWeight }) => otherWeight / (weight || 1),
    boxFigures({ weight, otherWeight, graph, nodes, parent }) {
      const figures = [`${duration(weight)} (${percent(weight, selected)})`];
      if (parent && !graph.inverted) figures.push(`self ${duration(graph.shown.self[nodes[0]])}`);
      if (otherWeight > 0) figures.push(`blocked ${duration(otherWeight)}`);
      return figures.join(", ");
    },
    matchFigures: (weight, _, whole) => `${duration(weight)} (${percent(weight, whole)})`,
    callFigures: (weight, _, whole) => [percent(weight, whole), duration(weight)],
  };
}
