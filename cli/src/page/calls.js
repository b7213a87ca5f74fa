// The pane with one function's callers and callees.

import { byId, element, setLine } from "./dom.js";
import { data } from "./model.js";
import { nameElement, nameOf } from "./names.js";
import { sumCalls } from "./sums.js";
import { counted } from "./text.js";

/**
 * @import { Subject } from "./main.js"
 * @import { Weights } from "./sums.js"
 */

const MAX_CALLS_LISTED = 100;

/**
 * @param {number | null} func @param {Weights} nodes @param {Weights} sums By function.
 * @param {Subject} subject @param {(func: number) => void} choose
 */
export function showCalls(func, nodes, sums, subject, choose) {
  const pane = byId("calls");
  const hadFocus = pane.contains(document.activeElement);
  pane.hidden = func === null;
  if (func === null) return hadFocus ? byId("flame").focus() : undefined;

  /** @param {HTMLElement} name @param {number} weight @param {number} otherWeight */
  const entry = (name, weight, otherWeight) => {
    const item = element("li");
    const figures = subject.callFigures(weight, otherWeight, nodes.shown.total[0]);
    item.append(...figures.map((figure) => element("span", figure, "figure")), name);
    return item;
  };
  const [shown, other] = [sumCalls(nodes.shown, func), nodes.other && sumCalls(nodes.other, func)];
  for (const side of /** @type {const} */ (["callers", "callees"])) {
    const [weights, otherWeights] = [shown[side], other?.[side]];
    const partners = [...data.functions.keys()]
      .filter((partner) => weights[partner] > 0 || otherWeights?.[partner])
      .sort((a, b) => weights[b] - weights[a]);
    const entries = partners.slice(0, MAX_CALLS_LISTED).map((partner) => {
      const button = element("button");
      button.append(nameElement(partner));
      button.onclick = () => choose(partner);
      return entry(button, weights[partner], otherWeights?.[partner] ?? 0);
    });
    const rest = partners.length - entries.length;
    if (rest > 0) entries.push(element("li", counted(rest, "more function"), "note"));
    if (entries.length === 0) entries.push(element("li", "None", "note"));
    byId(side).replaceChildren(...entries);
  }
  /** @param {string} text @param {"self" | "total"} kind */
  const ownEntry = (text, kind) =>
    entry(element("span", text), sums.shown[kind][func], sums.other?.[kind][func] ?? 0);
  byId("own-times").replaceChildren(ownEntry("Total", "total"), ownEntry("Self", "self"));
  byId("calls-name").replaceChildren(nameElement(func));
  setLine("calls-origin", data.functions[func][1]);
  pane.ariaLabel = `Callers and callees of ${nameOf(func)}`;
  pane.scrollTop = 0;
  if (hadFocus) pane.focus({ preventScroll: true });
}
