// The range of time: its axis, its two fields, and dragging over the lanes.

import { byId, element, inputById, setLine } from "./dom.js";
import { parseSeconds, seconds } from "./text.js";
import { change, view } from "./view.js";

const PIXELS_PER_TICK = 70;
const CLICK_PIXELS = 3;

export class TimeRange {
  #fields = [inputById("from"), inputById("to")];

  /** @param {number} end The time at the right edge. */
  constructor(end) {
    this.end = end;
    this.#fields[1].placeholder = seconds(Math.round(end / 1e3) * 1e3);
    for (const field of this.#fields) field.onchange = () => this.#readFields();
    byId("timeline").onpointerdown = (event) => {
      const isOnTime = /** @type {Element} */ (event.target).matches(".activity, #axis");
      if (isOnTime && event.button === 0) this.#drag(event);
    };
  }

  /** @param {number | null} from @param {number | null} to */
  show(from, to) {
    for (const [index, time] of [from, to].entries()) {
      const field = this.#fields[index];
      // Writing even an equal value would move the caret.
      if (parseSeconds(field.value.trim()) !== time) field.value = seconds(time);
    }
    this.#showProblem("");
    const { style } = byId("lanes");
    style.setProperty("--range", from === null && to === null ? "none" : "block");
    style.setProperty("--from", `${Math.min(100, (100 * (from ?? 0)) / this.end)}%`);
    style.setProperty("--to", `${Math.max(0, 100 - (100 * (to ?? this.end)) / this.end)}%`);
  }

  /** @param {number} width */
  drawAxis(width) {
    const leastStep = Math.max(1, (this.end * PIXELS_PER_TICK) / Math.max(width, 1));
    const power = 10 ** Math.floor(Math.log10(leastStep));
    const step = power * ([1, 2, 5].find((times) => times * power >= leastStep) ?? 10);
    const ticks = [];
    for (let time = 0; time < this.end - leastStep / 2; time += step) {
      const tick = element("span", `${seconds(time)} s`);
      tick.style.left = `${(100 * time) / this.end}%`;
      ticks.push(tick);
    }
    byId("axis").replaceChildren(...ticks);
  }

  #readFields() {
    const [from, to] = this.#fields.map((field) => parseSeconds(field.value.trim()));
    if (Number.isNaN(from) || Number.isNaN(to)) {
      const name = Number.isNaN(from) ? "From" : "To";
      this.#showProblem(`${name} must be a number of seconds, such as 1.5.`);
    } else if (to !== null && (from ?? 0) >= to) {
      this.#showProblem(`From (${seconds(from ?? 0)} s) must be less than To (${seconds(to)} s).`);
    } else if (from !== null && from >= this.end) {
      this.#showProblem(`From must be before the profile's end, at ${seconds(this.end - 1)} s.`);
    } else {
      change({ from, to });
    }
  }

  /** @param {string} problem */
  #showProblem(problem) {
    const end = view.to === null ? "the end" : `${seconds(view.to)} s`;
    setLine(
      "range-problem",
      problem && `${problem} Showing ${seconds(view.from ?? 0)} s to ${end}.`,
    );
    if (problem) byId("select-all").removeAttribute("disabled");
    for (const field of this.#fields) field.ariaInvalid = String(problem !== "");
  }

  /** A click clears the range, or if there is none, chooses the lane. @param {PointerEvent} start */
  #drag(start) {
    const surface = /** @type {HTMLElement} */ (start.target);
    const { left, width } = byId("axis").getBoundingClientRect();
    // Digits finer than a pixel would only clutter the fields.
    const grain = 10 ** Math.max(0, Math.floor(Math.log10(this.end / width)));
    /** @param {PointerEvent} event */
    const timeAt = ({ clientX }) => {
      const time = this.end * Math.min(1, Math.max(0, (clientX - left) / width));
      return grain * Math.ceil(time / grain);
    };
    /** @param {PointerEvent} event */
    const rangeTo = (event) => {
      const [from, to] = [timeAt(start), timeAt(event)].sort((a, b) => a - b);
      const isClick = Math.abs(event.clientX - start.clientX) < CLICK_PIXELS || from === to;
      return isClick ? { from: null, to: null } : { from, to };
    };
    surface.setPointerCapture(start.pointerId);
    surface.onpointermove = (event) => {
      const { from, to } = rangeTo(event);
      this.show(from, to);
    };
    surface.onpointerup = (event) => {
      const { from, to } = rangeTo(event);
      if (from !== null || view.from !== null || view.to !== null) change({ from, to });
      else
        surface
          .closest(".lane")
          ?.querySelector("button")
          ?.dispatchEvent(new MouseEvent("click", event));
    };
    surface.onlostpointercapture = () => {
      surface.onpointermove = surface.onpointerup = null;
      this.show(view.from, view.to);
    };
  }
}
