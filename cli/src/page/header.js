// The title, the summary and the warnings, and the switches of clock and theme.

import { isDark } from "./colors.js";
import { byId, element, setLine } from "./dom.js";
import { memo } from "./memo.js";
import { clocks, data } from "./model.js";
import { change, isAddressRefused, view } from "./view.js";

/** @param {() => void} repaint Called when the theme has changed. */
export function setUpHeader(repaint) {
  document.title = `${data.title} · Stackbeat`;
  setLine("title", data.title);
  byId("clocks").hidden = clocks.length < 2;
  for (const [clock, { name }] of clocks.entries()) {
    const button = element("button", name === "wall" ? "Wall time" : "CPU time");
    byId("clocks").appendChild(button).onclick = () => change({ clock });
  }
  byId("theme").onclick = () => {
    document.documentElement.dataset.theme = isDark() ? "light" : "dark";
    repaint();
  };
  matchMedia("(prefers-color-scheme: dark)").onchange = repaint;
}

export function showHeader() {
  byId("address-problem").hidden = !isAddressRefused;
  showClock(view.clock);
}

const showClock = memo((/** @type {number} */ clock) => {
  const { summary, warnings } = clocks[clock] ?? data;
  byId("summary").replaceChildren(...summary.map((line) => element("li", line)));
  byId("warnings").replaceChildren(...warnings.map((line) => element("li", line)));
  for (const [index, button] of [...byId("clocks").children].entries()) {
    button.ariaPressed = String(index === clock);
  }
});
