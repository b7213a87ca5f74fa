// The section in which samples are chosen: by range, thread, state and label.

import { stylesOfDetails } from "./activity.js";
import { byId, setLine } from "./dom.js";
import { Lanes } from "./lanes.js";
import { endOfMarker } from "./markers.js";
import { memo } from "./memo.js";
import { clocks } from "./model.js";
import { TimeRange } from "./range.js";
import { gather, hasLabel, hasState, heaviestLabels, isFiltering } from "./samples.js";
import { States } from "./states.js";
import { counted, duration } from "./text.js";
import { change, view } from "./view.js";

/** @import { Clock } from "./model.js" */

/** Lighter labels are not offered. */
const MAX_LABELS = 500;
/** @type {import("./samples.js").Filter} */
const NO_FILTER = { from: null, to: null, threads: [], label: "", states: [] };

export class Timeline {
  #range = new TimeRange(endOfProfile());
  #labelMenu = /** @type {HTMLSelectElement} */ (byId("label"));

  constructor() {
    byId("timeline").hidden = false;
    byId("select-all").onclick = () => change({ ...NO_FILTER });
    byId("fold").onclick = () => {
      byId("fold").ariaExpanded = String(!byId("lanes").toggleAttribute("hidden"));
    };
    this.#labelMenu.onchange = () => change({ label: this.#labelMenu.value });
    const labels = new Set(clocks.flatMap((clock) => heaviestLabels(clock).slice(0, MAX_LABELS)));
    for (const label of [...labels].sort()) this.#labelMenu.add(new Option(label, label));
    this.#labelMenu.hidden = labels.size === 0;
    new ResizeObserver(() => this.#paint()).observe(byId("axis"));
  }

  /** Shows the view's choice, and returns the weights of the chosen samples. */
  weigh() {
    const clock = clocks[view.clock];
    const { from, to, threads, label, states } = view;
    const chosen = this.#gather(clock, from, to, threads, label, states);
    const parts = this.#partsOf(clock);
    parts.lanes.show(chosen.byThread, threads);
    parts.states.show(chosen.byDetails, states);
    this.#range.show(from, to);
    this.#labelMenu.value = label;
    const isFiltered = isFiltering(clock, view);
    byId("select-all").toggleAttribute("disabled", !isFiltered);
    const weight = duration(chosen.weights.shown.total[0]);
    setLine(
      "selection",
      isFiltered
        ? `Selected: ${weight} in ${counted(chosen.samples, "sample")}`
        : "Drag to select a range. Click a name to select it, or Ctrl-click to add it.",
    );
    this.#paint();
    return chosen.weights;
  }

  #gather = memo(
    /**
     * @param {Clock} clock @param {number | null} from @param {number | null} to
     * @param {number[]} threads @param {string} label @param {string[]} states
     */
    (clock, from, to, threads, label, states) =>
      gather(clock, { from, to, threads, label, states }),
  );

  #partsOf = memo((/** @type {Clock} */ clock) => ({
    lanes: new Lanes(clock, this.#range.end),
    states: new States(clock),
  }));

  #paint() {
    this.#paintLanes(clocks[view.clock], view.label, view.states, byId("axis").clientWidth);
  }

  #paintLanes = memo(
    /** @param {Clock} clock @param {string} label @param {string[]} states @param {number} width */
    (clock, label, states, width) => {
      const styles = stylesOfDetails(
        clock,
        (it) => hasLabel(it, label) && hasState(clock, it, states),
      );
      this.#partsOf(clock).lanes.paint(width, styles);
      this.#range.drawAxis(width);
    },
  );
}

/** Just past the last sample or marker of any clock. */
function endOfProfile() {
  let last = 0;
  for (const { timeSteps, markers } of clocks.flatMap((clock) => clock.tracks)) {
    last = Math.max(
      last,
      timeSteps.reduce((time, step) => time + step, 0),
    );
    for (const marker of markers) last = Math.max(last, endOfMarker(marker));
  }
  return last + 1;
}
