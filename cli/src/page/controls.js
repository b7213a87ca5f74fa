// The graph's buttons and search field, and the keys that work anywhere on the page.

import { byId, inputById, isBrowserShortcut } from "./dom.js";
import { change, view } from "./view.js";

/**
 * @import { Box } from "./boxes.js"
 * @import { Flame } from "./flame.js"
 */

const NO_ZOOM = { zoom: 0, invertedZoom: [], match: 0 };

/** A click on the root undoes the other orientation's zoom too. @param {Box} box */
export function zoomTo(box) {
  if (!box.parent) change(NO_ZOOM);
  else if (view.inverted) change({ invertedZoom: box.functions, match: 0 });
  else change({ zoom: box.nodes[0], match: 0 });
}

/** Shows a box's callers and callees, and leaves the graph where it is. @param {Box} box */
export function inspect(box) {
  if (box.parent) change({ func: box.func, match: 0 });
}

/** @param {number | null} func @param {string} [gesture] */
export function chooseFunction(func, gesture) {
  change({ func, match: func === null ? 0 : 1 }, gesture);
  if (func !== null) byId("graph").scrollIntoView({ block: "nearest" });
}

/** @param {Flame} flame @param {() => number} countMatches */
export function setUpControls(flame, countMatches) {
  const searchField = inputById("search");
  const invert = () =>
    change({ inverted: !view.inverted, match: view.search || view.func !== null ? 1 : 0 });
  /** @param {string} search */
  const searchFor = (search) => change({ search, func: null, match: search ? 1 : 0 }, "searching");
  /** @param {1 | -1} step */
  const stepMatch = (step) => {
    const count = countMatches();
    if (count === 0) return;
    const next = Math.min(view.match, count) + step;
    change({ match: next > count ? 1 : next < 1 ? count : next }, "stepping");
    // The only match may have been scrolled away.
    flame.revealMatch();
    byId("graph").scrollIntoView({ block: "nearest" });
  };
  /** Undoes one thing at a time. */
  const backOut = () => {
    if (view.func !== null) chooseFunction(null);
    else if (view.search !== "") change({ search: "", match: 0 });
    else if (flame.isMagnified) flame.unmagnify();
    else change(NO_ZOOM);
  };
  /** @param {() => void} act @returns {() => void} A button that vanishes hands the focus on. */
  const thenFocusGraph = (act) => () => {
    act();
    byId("flame").focus();
  };
  searchField.oninput = () => searchFor(searchField.value);
  byId("previous").onclick = () => stepMatch(-1);
  byId("next").onclick = () => stepMatch(1);
  byId("invert").onclick = invert;
  byId("unzoom").onclick = thenFocusGraph(() => change(NO_ZOOM));
  byId("unmagnify").onclick = thenFocusGraph(() => flame.unmagnify());
  byId("inspect").onclick = () => inspect(flame.cursor);
  byId("close-calls").onclick = () => chooseFunction(null);

  document.onkeydown = (event) => {
    if (isBrowserShortcut(event) || event.defaultPrevented || event.isComposing) return;
    /** @type {Record<string, () => void>} */
    const inSearchField = {
      Enter: () => stepMatch(event.shiftKey ? -1 : 1),
      ArrowDown: () => byId("flame").focus(),
      Escape: thenFocusGraph(() => change({ search: "", match: 0 })),
    };
    /** @type {Record<string, () => void>} */
    const elsewhere = {
      "/": () => {
        searchField.focus();
        searchField.select();
      },
      n: () => stepMatch(1),
      N: () => stepMatch(-1),
      i: invert,
      c: () => inspect(flame.cursor),
      "?": () => byId("help").togglePopover(),
      Escape: () =>
        byId("help").matches(":popover-open") ? byId("help").hidePopover() : backOut(),
    };
    const target = /** @type {Element} */ (event.target);
    // The arrows stay with the graph after a click on one of its buttons.
    if (event.key.startsWith("Arrow") && target.matches("body, #graph button")) {
      byId("flame").focus();
      return flame.press(event);
    }
    const takesText = target.matches("input, select");
    const commands = target === searchField ? inSearchField : takesText ? {} : elsewhere;
    if (!commands[event.key]) return;
    event.preventDefault();
    commands[event.key]();
  };
}
