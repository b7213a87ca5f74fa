// The flame graph, with its root at the top: what is in sight, and moving about by pointer and keys.
// Magnifying is only a closer look. Unlike a zoom, it chooses no stacks.

import { byId, element, freshContext, isBrowserShortcut } from "./dom.js";
import { layOut, ROW_HEIGHT, spanWithin } from "./layout.js";
import { nameElement } from "./names.js";
import { paintRows } from "./painter.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/**
 * @import { Box } from "./boxes.js"
 * @import { Slot, Span } from "./layout.js"
 * @import { Look } from "./painter.js"
 */

/** A match, or a box under the keys' cursor, is magnified if it is thinner than this. */
const THINNEST_MATCH = 12;
const THINNEST_CURSOR = 1;
const MAGNIFIED_PIXELS = 100;
const DRAG_PIXELS = 4;

export class Flame {
  #canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));
  #scroller = byId("flame-scroller");
  /** By depth. @type {Slot[][]} */
  #rows = [];
  /** @type {Span} */
  #sight;
  /** @type {Box | null} */
  #match = null;
  #grabbedX = 0;
  #wasDragged = false;
  /** @type {Uint8Array | null} */
  marked = null;

  /**
   * @param {Box} root @param {Look} look
   * @param {{zoom: (box: Box) => void, inspect: (box: Box) => void}} actions
   */
  constructor(root, look, actions) {
    this.look = look;
    this.actions = actions;
    this.zoomed = root;
    this.cursor = root;
    this.#sight = root;
    const canvas = this.#canvas;
    canvas.onpointerdown = ({ clientX }) => {
      this.#grabbedX = clientX;
      this.#wasDragged = false;
    };
    canvas.onpointermove = (event) => this.#movePointer(event);
    canvas.onpointerleave = hideTooltip;
    canvas.onclick = (event) => this.#click(event);
    canvas.oncontextmenu = (event) => this.#inspectAt(event);
    canvas.onkeydown = (event) => this.press(event);
    canvas.addEventListener("wheel", (event) => this.#turnWheel(event), { passive: false });
    this.#scroller.onscroll = () => this.paint();
    new ResizeObserver(() => this.#arrange()).observe(this.#scroller);
  }

  get isMagnified() {
    return this.#sight.weight < this.zoomed.weight;
  }

  /** @param {Box} zoomed @param {Uint8Array | null} marked @param {Box | null} match */
  show(zoomed, marked, match) {
    const isNewZoom = zoomed !== this.zoomed || this.#rows.length === 0;
    // A box that is inspected stays where it is under the pointer.
    const hasMoved = isNewZoom || (match !== this.#match && (match !== null || !marked));
    this.zoomed = zoomed;
    this.marked = marked;
    this.#match = match;
    if (!hasMoved) return this.paint();
    this.#lookAt(zoomed);
    if (match) return this.revealMatch();
    if (!isNewZoom) return;
    this.#point(zoomed, 0);
    this.#scrollNear(zoomed, 0.15);
  }

  revealMatch() {
    if (!this.#match) return;
    this.#point(this.#match, THINNEST_MATCH);
    this.#scrollNear(this.#match, 0.5);
  }

  unmagnify() {
    this.#lookAt(this.zoomed);
  }

  /** The canvas covers only the rows in sight, as browsers limit its size. */
  paint() {
    const { clientHeight: height, clientWidth: width, scrollTop } = this.#scroller;
    this.#canvas.style.height = `${height}px`;
    const first = Math.floor(scrollTop / ROW_HEIGHT);
    const inSight = this.#rows.slice(first, first + Math.ceil(height / ROW_HEIGHT) + 1);
    const context = freshContext(this.#canvas, width, height);
    paintRows(context, inSight, first * ROW_HEIGHT - scrollTop, this);
  }

  #arrange() {
    this.#rows = layOut(this.zoomed, this.#sight, this.#scroller.clientWidth);
    byId("flame-extent").style.height = `${this.#rows.length * ROW_HEIGHT}px`;
    this.paint();
  }

  /** @param {Span} span */
  #lookAt(span) {
    this.#sight = spanWithin(this.zoomed, span);
    const times = this.zoomed.weight / this.#sight.weight;
    byId("unmagnify").hidden = !this.isMagnified;
    byId("unmagnify").textContent = `Magnified ${times.toFixed(times < 10 ? 1 : 0)}× ✕`;
    hideTooltip();
    this.#arrange();
  }

  /** Puts the cursor on a box. @param {Box} box @param {number} leastPixels Or else it is magnified. */
  #point(box, leastPixels = THINNEST_CURSOR) {
    this.cursor = box;
    this.#readOut(box);
    byId("inspect").hidden = box.func < 0;
    hideTooltip();
    const slot = this.#rows[box.depth]?.find((slot) => slot.box === box && !slot.isCrowd);
    if ((slot?.width ?? 0) < leastPixels) {
      const magnified = (box.weight * this.#scroller.clientWidth) / MAGNIFIED_PIXELS;
      const weight = Math.min(this.#sight.weight, magnified);
      this.#lookAt({ start: box.start + (box.weight - weight) / 2, weight });
    }
    this.paint();
  }

  /** In a narrow window, the figures are the last to give way. @param {Box} box */
  #readOut(box) {
    const [label, figures, ...rest] = this.look.describe(box);
    byId("details").replaceChildren(
      box.parent ? nameElement(box.func) : element("span", label, "name"),
      element("span", ` · ${figures}`),
      element("span", rest.map((text) => ` · ${text}`).join(""), "note"),
    );
  }

  /**
   * Scrolls unless the box and a few of the rows below it are in sight.
   * @param {Box} box @param {number} level How far down the graph the box then comes.
   */
  #scrollNear(box, level) {
    const { scrollTop, clientHeight } = this.#scroller;
    const top = box.depth * ROW_HEIGHT;
    if (top >= scrollTop && top + ROW_HEIGHT <= scrollTop + 0.7 * clientHeight) return;
    this.#scroller.scrollTop = top - Math.floor((level * clientHeight) / ROW_HEIGHT) * ROW_HEIGHT;
    this.paint();
  }

  /** @param {MouseEvent} event */
  #slotAt({ offsetX, offsetY }) {
    const row = this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW_HEIGHT)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width);
  }

  /** @param {number} pixels */
  #pan(pixels) {
    const { start, weight } = this.#sight;
    this.#lookAt({ start: start + (pixels * weight) / this.#scroller.clientWidth, weight });
  }

  /** @param {number} factor @param {number} fixed The part of the width to the left of what stays put. */
  #magnify(factor, fixed) {
    const { start, weight } = this.#sight;
    this.#lookAt({ start: start + fixed * (weight - weight / factor), weight: weight / factor });
  }

  /** @param {PointerEvent} event */
  #movePointer(event) {
    const moved = event.clientX - this.#grabbedX;
    const isDrag = this.#wasDragged || Math.abs(moved) >= DRAG_PIXELS;
    if (event.buttons === 1 && this.isMagnified && isDrag) {
      this.#wasDragged = true;
      this.#grabbedX = event.clientX;
      return this.#pan(-moved);
    }
    const slot = this.#slotAt(event);
    this.#canvas.style.cursor = slot ? "pointer" : "";
    if (!slot) hideTooltip();
    else if (slot.isCrowd) showTooltip(["Boxes too thin to draw", "Click to magnify"], event);
    else showTooltip(this.look.describe(slot.box), event);
  }

  /** @param {MouseEvent} event */
  #click(event) {
    const slot = this.#slotAt(event);
    // After a zoom, another box lies under the second click of a double click.
    if (!slot || this.#wasDragged || event.detail > 1) return;
    if (slot.isCrowd) this.#point(slot.box);
    else this.actions.zoom(slot.box);
  }

  /** @param {MouseEvent} event */
  #inspectAt(event) {
    const slot = this.#slotAt(event);
    if (!slot?.box.parent || slot.isCrowd) return;
    event.preventDefault();
    this.#point(slot.box, 0);
    this.actions.inspect(slot.box);
  }

  /** A pinch on a touchpad comes as the wheel with Ctrl. @param {WheelEvent} event */
  #turnWheel(event) {
    const { deltaX, deltaY, offsetX } = event;
    if (event.ctrlKey || event.metaKey) {
      const turn = Math.max(-50, Math.min(50, deltaY));
      this.#magnify(2 ** (-turn / 100), offsetX / this.#scroller.clientWidth);
    } else if (this.isMagnified && (event.shiftKey || Math.abs(deltaX) > Math.abs(deltaY))) {
      this.#pan(deltaX || deltaY);
    } else {
      return hideTooltip();
    }
    event.preventDefault();
  }

  /** The next box that is drawn, or else a sibling that is not. @param {number} step */
  #neighbour(step) {
    const { cursor } = this;
    const drawn = (this.#rows[cursor.depth] ?? []).filter((it) => !it.isCrowd).map((it) => it.box);
    const siblings = cursor.depth > this.zoomed.depth ? (cursor.parent?.children ?? []) : [];
    const inRow = drawn.includes(cursor) ? drawn[drawn.indexOf(cursor) + step] : undefined;
    return inRow ?? siblings[siblings.indexOf(cursor) + step];
  }

  /** @param {Box | null | undefined} box */
  #stepTo(box) {
    if (!box) return;
    this.#point(box);
    const { scrollTop, clientHeight } = this.#scroller;
    const top = box.depth * ROW_HEIGHT;
    this.#scroller.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    byId("graph").scrollIntoView({ block: "nearest" });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { cursor, zoomed } = this;
    const { start, weight } = this.#sight;
    const cursorAt = Math.max(0, Math.min(1, (cursor.start + cursor.weight / 2 - start) / weight));
    /** @type {Record<string, () => void>} */
    const commands = {
      ArrowUp: () => this.#stepTo(cursor.parent),
      ArrowDown: () => this.#stepTo(zoomed.path[cursor.depth + 1] ?? cursor.children[0]),
      ArrowLeft: () => this.#stepTo(this.#neighbour(-1)),
      ArrowRight: () => this.#stepTo(this.#neighbour(1)),
      Enter: () => this.actions.zoom(cursor),
      "+": () => this.#magnify(2, cursorAt || 0),
      "-": () => this.#magnify(0.5, cursorAt || 0),
    };
    if (isBrowserShortcut(event) || !commands[event.key]) return;
    event.preventDefault();
    commands[event.key]();
  }
}
