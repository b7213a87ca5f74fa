// The states of a wall profile: a key to their colours, with each one's time, that filters too.

import { STATE_STYLES } from "./activity.js";
import { byId, chosenAfterClick, element } from "./dom.js";
import { sumByDetails, sumByText } from "./samples.js";
import { duration, percent } from "./text.js";
import { change, view } from "./view.js";

/** @import { Clock } from "./model.js" */

export class States {
  #menu = /** @type {HTMLSelectElement} */ (byId("wait"));

  /** @param {Clock} clock */
  constructor(clock) {
    const wholeByDetails = sumByDetails(clock);
    this.clock = clock;
    const isWall = clock.name === "wall";
    const sampled = clock.details.filter((_, kind) => isWall && wholeByDetails[kind] > 0);
    const styles = STATE_STYLES.filter(({ state }) => sampled.some((it) => it.state === state));
    this.buttons = styles.map(({ state, title, color }) => {
      const button = element("button", "", "state");
      button.style.setProperty("--swatch", color);
      button.onclick = (event) => change({ states: chosenAfterClick(view.states, [state], event) });
      return { state, title, button };
    });
    byId("state-buttons").replaceChildren(...this.buttons.map(({ button }) => button));

    const blocked = sampled.filter(({ state }) => state === "blocked");
    const wholeByWait = sumByText(clock, wholeByDetails, ({ description }) => [description]);
    const waits = [...new Set(blocked.map(({ description }) => description))]
      .filter((wait) => wait !== "blocked")
      .sort((a, b) => (wholeByWait.get(b) ?? 0) - (wholeByWait.get(a) ?? 0));
    this.options = waits.map((wait) => new Option(wait, wait));
    this.#menu.replaceChildren(new Option("Any wait", ""), ...this.options);
    this.#menu.hidden = waits.length === 0;
    this.#menu.onchange = () => change({ states: [this.#menu.value].filter(Boolean) });
    byId("states").hidden = styles.length === 0;
  }

  /** @param {Float64Array} byDetails @param {string[]} chosen */
  show(byDetails, chosen) {
    const whole = byDetails.reduce((sum, weight) => sum + weight, 0);
    const byState = sumByText(this.clock, byDetails, ({ state }) => [state]);
    for (const { state, title, button } of this.buttons) {
      const weight = byState.get(state) ?? 0;
      button.textContent = `${title} ${duration(weight)} (${percent(weight, whole)})`;
      button.ariaPressed = String(chosen.includes(state));
    }
    const byWait = sumByText(this.clock, byDetails, ({ description }) => [description]);
    for (const option of this.options) {
      option.text = `${option.value}: ${duration(byWait.get(option.value) ?? 0)}`;
    }
    this.#menu.value = this.options.find(({ value }) => chosen.includes(value))?.value ?? "";
  }
}
