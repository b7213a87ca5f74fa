// The handle between the graph and the table, which shares the height between them.

import { byId } from "./dom.js";

export function setUpSplitter() {
  const [splitter, graph, functions] = ["splitter", "graph", "functions"].map(byId);
  /** @param {number} pixels */
  const moveBy = (pixels) => {
    const both = graph.offsetHeight + functions.offsetHeight;
    const share = Math.round((100 * (graph.offsetHeight + pixels)) / both);
    const graphShare = Math.max(10, Math.min(90, share));
    graph.style.flexGrow = String(graphShare);
    functions.style.flexGrow = String(100 - graphShare);
    splitter.ariaValueNow = String(graphShare);
  };
  splitter.onpointerdown = (event) => splitter.setPointerCapture(event.pointerId);
  splitter.onpointermove = ({ pointerId, offsetY }) => {
    if (splitter.hasPointerCapture(pointerId)) moveBy(offsetY - splitter.offsetHeight / 2);
  };
  splitter.onkeydown = (event) => {
    const pixels = { ArrowUp: -40, ArrowDown: 40 }[event.key];
    if (!pixels) return;
    event.preventDefault();
    moveBy(pixels);
  };
}
