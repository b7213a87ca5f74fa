// Figures as text.

/** @param {number} ns */
export function duration(ns) {
  if (ns === 0) return "0";
  if (ns < 1e6) return `${(ns / 1e3).toFixed(0)} µs`;
  return ns < 1e9 ? `${(ns / 1e6).toFixed(1)} ms` : `${(ns / 1e9).toFixed(3)} s`;
}

/** @param {number} ns */
export function signedDuration(ns) {
  return ns === 0 ? "0" : `${ns < 0 ? "−" : "+"}${duration(Math.abs(ns))}`;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  return `${((100 * part) / (whole || 1)).toFixed(1)}%`;
}

/** @param {number} before @param {number} after */
export function relativeChange(before, after) {
  if (before === after) return "0.0%";
  if (before === 0) return "new";
  if (after === 0) return "gone";
  return `${after < before ? "−" : "+"}${percent(Math.abs(after - before), before)}`;
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** A moment as a number of seconds, or nothing for an open end. @param {number | null} time */
export function seconds(time) {
  return time === null ? "" : String(time / 1e6);
}

/** The reverse of `seconds`. It gives `NaN` for any other text. @param {string} text */
export function parseSeconds(text) {
  if (text === "") return null;
  const isNumber = /^(\d{1,9}[.,]?\d*|[.,]\d+)$/.test(text);
  const time = isNumber ? Math.round(1e6 * Number(text.replace(",", "."))) : NaN;
  return Number.isSafeInteger(time) ? time : NaN;
}
