// The box of text that follows the pointer.

import { byId } from "./dom.js";

/** @param {string[]} lines @param {MouseEvent} event */
export function showTooltip(lines, { clientX, clientY }) {
  const tooltip = byId("tooltip");
  tooltip.hidden = false;
  tooltip.textContent = lines.join("\n");
  tooltip.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fitsBelow = clientY + 18 + height < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - width - 20))}px`;
  tooltip.style.top = `${fitsBelow ? clientY + 18 : Math.max(0, clientY - height - 8)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
