// Makes and finds elements. Text gets onto the page only as text, never as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 */
export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/** A line that CSS may cut gets its whole text as a tooltip. @param {string} id @param {string} text */
export function setLine(id, text) {
  Object.assign(byId(id), { textContent: text, title: text });
}

/** @param {KeyboardEvent} event */
export function isBrowserShortcut(event) {
  return event.altKey || event.ctrlKey || event.metaKey;
}

/**
 * What is chosen after a click on `clicked`. A plain click chooses them alone, or nothing if they
 * were all that was chosen. With Ctrl, ⌘ or Shift, it adds or removes them.
 * @template Item
 * @param {Item[]} chosen @param {Item[]} clicked @param {MouseEvent} event
 */
export function chosenAfterClick(chosen, clicked, event) {
  const isClicked = new Set(clicked);
  const others = chosen.filter((item) => !isClicked.has(item));
  const wereChosen = chosen.length - others.length === clicked.length;
  const adds = event.ctrlKey || event.metaKey || event.shiftKey;
  if (adds) return wereChosen ? others : [...others, ...clicked];
  return wereChosen && others.length === 0 ? [] : clicked;
}

/**
 * Clears a canvas and sizes it to the screen's pixels; drawing is then in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
export function freshContext(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
