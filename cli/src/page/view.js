// All that the user has chosen. Controls only call `change`, and the page is drawn from the view,
// so that the address, the fields and the graph cannot disagree.

import { fragmentOf, parseFragment, WHOLE_VIEW } from "./address.js";

/**
 * @typedef {object} View An empty list or text chooses all.
 * @property {number} clock A position in `clocks`.
 * @property {number | null} from
 * @property {number | null} to
 * @property {number[]} threads
 * @property {string} label
 * @property {string[]} states
 * @property {boolean} before Whether a comparison takes its widths from the run before.
 * @property {boolean} inverted
 * @property {number} zoom The node to which the upright graph is zoomed.
 * @property {number[]} invertedZoom The functions on the way to the inverted graph's zoomed box.
 * @property {string} search
 * @property {number | null} func The function whose callers and callees are shown.
 * @property {number} match Which of the lit boxes is brought into sight, from 1, or 0 for none.
 * @property {number} sort The table's column.
 * @property {boolean} reversed
 */

const ADDRESS_RETRY_MS = 1000;

/** @type {View} */
export let view = WHOLE_VIEW;
/** Whether the address named a view that this page does not have. */
export let isAddressRefused = false;
let drawView = () => {};
let lastGesture = "";
let addressRetry = 0;

/** Calls `draw` now, and whenever the view changes. @param {() => void} draw */
export function followView(draw) {
  drawView = draw;
  const readAddress = () => {
    clearTimeout(addressRetry);
    const parsed = parseFragment(location.hash.slice(1));
    view = parsed ?? WHOLE_VIEW;
    isAddressRefused = parsed === null;
    lastGesture = "";
    draw();
  };
  window.onpopstate = readAddress;
  readAddress();
}

/**
 * Makes a step that Back undoes.
 * @param {Partial<View>} choices
 * @param {string} gesture Changes in a row that name one gesture, such as typing, are one step.
 */
export function change(choices, gesture = "") {
  const previous = fragmentOf(view);
  view = { ...view, ...choices };
  isAddressRefused = false;
  if (fragmentOf(view) !== previous) {
    writeAddress(gesture === "" || gesture !== lastGesture);
    lastGesture = gesture;
  }
  drawView();
}

/** @param {boolean} isNewStep */
function writeAddress(isNewStep) {
  clearTimeout(addressRetry);
  const address = new URL(location.href);
  address.hash = fragmentOf(view);
  try {
    history[isNewStep ? "pushState" : "replaceState"](null, "", address);
  } catch {
    // Browsers refuse quick runs of changes, as from a key that is held. Some do so in silence.
  }
  if (location.hash !== address.hash) {
    addressRetry = setTimeout(writeAddress, ADDRESS_RETRY_MS, isNewStep);
  }
}
