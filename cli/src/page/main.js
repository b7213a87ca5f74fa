// Joins the parts: a choice gives weights, weights give boxes and rows, and a search marks both.

import { Box } from "./boxes.js";
import { isDark } from "./colors.js";
import { Flame } from "./flame.js";
import { data, labelOf, nameOf, weightUnder } from "./model.js";
import { comparisonSubject, profileSubject } from "./subjects.js";
import { Table } from "./table.js";
import { byId, counted, duration, element, inputById, percent } from "./text.js";

document.title = `${data.title} · Stackbeat`;
byId("title").textContent = data.title;
byId("title").title = data.title;
for (const line of data.summary) byId("summary").append(element("li", line));
for (const line of data.warnings) byId("warnings").append(element("li", line));

const subject = data.comparison
  ? comparisonSubject(data.comparison, reweigh)
  : profileSubject(data.tracks ?? [], reweigh);
const searchField = inputById("search");
const lowerNames = data.functions.map(([name]) => name.toLowerCase());
let weighed = subject.weigh();
let inverted = false;
/** By function; `null` with no search. @type {Uint8Array | null} */
let marked = null;

const flame = new Flame(Box.root({ ...weighed, inverted }), {
  color: subject.color,
  isDimmed: (box) => marked !== null && !marked[box.func],
  describe(box) {
    const origin = box.parent ? data.functions[box.func].slice(1) : [];
    const [label, name] = [labelOf(box.func), nameOf(box.func)];
    return [label, subject.figures(box), ...origin, label === name ? "" : name].filter(Boolean);
  },
});
const table = new Table(subject.columns, (func) => {
  search(`"${nameOf(func)}"`);
  byId("flame").focus();
});

function reweigh() {
  weighed = subject.weigh();
  flame.show(Box.root({ ...weighed, inverted }));
  search(searchField.value);
}

/** Any part of a name in any case, or in double quotes a whole name. @param {string} query */
function search(query) {
  if (searchField.value !== query) searchField.value = query;
  const [part, whole] = [query.toLowerCase(), query.match(/^"(.*)"$/)?.[1]];
  const matches = Uint8Array.from(lowerNames, (name, func) =>
    Number(whole === undefined ? name.includes(part) : nameOf(func) === whole),
  );
  marked = query === "" ? null : matches;
  const functions = weighed.functions.filter((func) => matches[func]);
  const weight = marked ? weightUnder(weighed.shown, marked) : 0;
  const share = percent(weight, weighed.shown.total[0]);
  byId("matches").textContent = marked
    ? `${duration(weight)} (${share}) under ${counted(functions.length, "function")}`
    : "";
  table.show(functions);
  flame.paint();
}

function invert() {
  inverted = !inverted;
  byId("invert").ariaPressed = String(inverted);
  flame.show(Box.root({ ...weighed, inverted }));
}

searchField.oninput = () => search(searchField.value);
byId("invert").onclick = invert;
byId("theme").onclick = () => {
  document.documentElement.dataset.theme = isDark() ? "light" : "dark";
  flame.paint();
};
matchMedia("(prefers-color-scheme: dark)").onchange = () => flame.paint();
window.onresize = () => {
  flame.zoom(flame.zoomed);
  subject.resize();
};
document.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") {
    if (marked) search("");
    else flame.zoom(flame.root);
  } else if (event.key === "Enter" && event.target === searchField) {
    byId("flame").focus();
  } else if (event.target instanceof HTMLInputElement) {
    return;
  } else if (event.key === "/") {
    searchField.select();
    searchField.focus();
  } else if (event.key === "i") {
    invert();
  } else {
    return;
  }
  event.preventDefault();
};

search("");
flame.zoom(flame.root);
subject.resize();
