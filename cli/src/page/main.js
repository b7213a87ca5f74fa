// Draws the page from the view. Its filters give weights, its zoom narrows them, and those give
// the boxes, the rows and the matches. Each step runs only when its inputs have changed.

import { Box } from "./boxes.js";
import { showCalls } from "./calls.js";
import { comparisonSubject } from "./comparison.js";
import { chooseFunction, inspect, setUpControls, zoomTo } from "./controls.js";
import { byId, inputById, setLine } from "./dom.js";
import { Flame } from "./flame.js";
import { setUpHeader, showHeader } from "./header.js";
import { findMatches, MAX_MATCHES, pathToMatch } from "./matches.js";
import { memo } from "./memo.js";
import { data } from "./model.js";
import { labelOf, nameOf } from "./names.js";
import { profileSubject } from "./profile.js";
import { findFunctions } from "./search.js";
import { setUpSplitter } from "./splitter.js";
import { mapWeights, sumByFunction, weightUnder } from "./sums.js";
import { Table } from "./table.js";
import { counted } from "./text.js";
import { followView, view } from "./view.js";
import { applyZoom } from "./zoom.js";

/**
 * @import { Weights } from "./sums.js"
 * @import { Column } from "./table.js"
 *
 * @typedef {object} Subject What the page is about: one profile, or the comparison of two.
 * @property {() => Weights} weigh By node.
 * @property {(sums: Weights, whole: number, isZoomed: boolean) => Listing} tabulate
 * @property {(whole: number) => string} zoomNote
 * @property {(box: Box, dark: boolean) => string} color
 * @property {(box: Box) => number} paleShare
 * @property {(box: Box) => string} boxFigures
 * @property {(weight: number, otherWeight: number, whole: number) => string} matchFigures
 * @property {(weight: number, otherWeight: number, whole: number) => string[]} callFigures
 *
 * @typedef {{columns: Column[], functions: number[]}} Listing
 * @typedef {ReturnType<typeof applyZoom>} Zoom
 */

const subject = data.comparison ? comparisonSubject(data.comparison) : profileSubject();
const table = new Table(chooseFunction);
/** @type {Flame | undefined} */
let flame;
let rootLabel = "";
let matchCount = 0;

/** @type {import("./painter.js").Look} */
const look = {
  color: subject.color,
  paleShare: subject.paleShare,
  label: (box) => (box.parent ? labelOf(box.func) : rootLabel),
  describe(box) {
    if (!box.parent) return [rootLabel, subject.boxFigures(box)];
    const [label, name] = [labelOf(box.func), nameOf(box.func)];
    const origin = data.functions[box.func].slice(1);
    return [label, subject.boxFigures(box), ...origin, label === name ? "" : name].filter(Boolean);
  },
};

const zoomOf = memo(applyZoom);
const foundBy = memo(findFunctions);
const matchesOf = memo(findMatches);
const drawCalls = memo(showCalls);
const onlyFunction = memo((/** @type {number} */ func) =>
  Uint8Array.from(data.functions.keys(), (other) => Number(other === func)),
);
const sumsOf = memo((/** @type {Weights} */ nodes) => mapWeights(nodes, sumByFunction));
const listingOf = memo(subject.tabulate);
const rootOf = memo((/** @type {Weights} */ nodes, /** @type {boolean} */ inverted) =>
  Box.root({ ...nodes, inverted }),
);

const drawTable = memo(
  /** @param {Listing} listing @param {Uint8Array | null} found @param {number} sort @param {boolean} reversed */
  ({ columns, functions }, found, sort, reversed) => {
    const rows = found ? functions.filter((func) => found[func]) : functions;
    table.show(columns, rows, sort, reversed);
  },
);

const describeMatches = memo(
  /** @param {Weights} nodes @param {Listing} listing @param {Uint8Array | null} marked */
  ({ shown, other }, { functions }, marked) => {
    if (!marked) return "";
    const count = functions.filter((func) => marked[func]).length;
    if (count === 0) return "No function matches";
    const weight = weightUnder(shown, marked);
    const otherWeight = other ? weightUnder(other, marked) : 0;
    const figures = subject.matchFigures(weight, otherWeight, shown.total[0]);
    const owner = view.func === null ? counted(count, "function") : "this function";
    const hint = weight === 0 && other ? ". Switch the widths to see it" : "";
    return `${figures} under ${owner}${hint}`;
  },
);

/** The root says what the zoom of the other orientation has left in the graph. @param {Zoom} zoom */
function describeRoot({ outerPath, innerPath }) {
  if (view.inverted && outerPath.length > 0) {
    return `all under ${labelOf(outerPath[outerPath.length - 1])}`;
  }
  if (!view.inverted && innerPath.length > 0) return `all that ends in ${labelOf(innerPath[0])}`;
  return "all";
}

/** @param {Zoom} zoom @param {Uint8Array | null} marked */
function drawGraph(zoom, marked) {
  const { inverted } = view;
  const root = rootOf(inverted ? zoom.byOuter : zoom.byInner, inverted);
  rootLabel = describeRoot(zoom);
  const matches = marked ? matchesOf(zoom.byBoth.shown, marked, inverted) : [];
  matchCount = matches.length;
  const position = Math.min(view.match, matchCount);
  const match =
    marked && position > 0 ? pathToMatch(matches[position - 1], marked, inverted) : null;
  if (!flame) {
    flame = new Flame(root, look, { zoom: zoomTo, inspect });
    setUpControls(flame, () => matchCount);
  }
  const zoomed = root.follow(inverted ? zoom.innerPath : zoom.outerPath);
  const count = `${matchCount.toLocaleString("en")}${matchCount === MAX_MATCHES ? "+" : ""}`;
  byId("stepper").hidden = matchCount === 0;
  byId("position").textContent = `${position || "–"} of ${count}`;
  byId("no-samples").hidden = root.weight > 0;
  byId("invert").ariaPressed = String(inverted);
  // With no box to light, nothing fades.
  flame.show(zoomed, matchCount > 0 ? marked : null, match && root.follow(match));
}

function draw() {
  showHeader();
  const weights = subject.weigh();
  const zoom = zoomOf(weights, view.zoom, view.invertedZoom);
  const nodes = zoom.byBoth;
  const [whole, isZoomed] = [nodes.shown.total[0], nodes !== weights];
  const sums = sumsOf(nodes);
  const listing = listingOf(sums, whole, isZoomed);
  const found = foundBy(view.search);
  const marked = view.func === null ? found : onlyFunction(view.func);

  if (inputById("search").value !== view.search) inputById("search").value = view.search;
  const matchesText = describeMatches(nodes, listing, marked);
  setLine("matches", matchesText && isZoomed ? `${matchesText} in the zoom` : matchesText);
  byId("unzoom").toggleAttribute("disabled", view.zoom === 0 && view.invertedZoom.length === 0);
  const hint = "Click a row for its boxes, callers and callees.";
  setLine("table-note", isZoomed ? subject.zoomNote(whole) : hint);
  drawCalls(view.func, nodes, sums, subject, chooseFunction);
  drawTable(listing, found, view.sort, view.reversed);
  table.mark(view.func);
  drawGraph(zoom, marked);
}

setUpHeader(() => flame?.paint());
setUpSplitter();
followView(draw);
byId("flame").focus({ preventScroll: true });
