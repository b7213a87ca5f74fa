// The sortable table of functions. It is one stop for Tab, and the arrows move within it.

import { byId, element, isBrowserShortcut } from "./dom.js";
import { memo } from "./memo.js";
import { data } from "./model.js";
import { labelOf, nameElement } from "./names.js";
import { counted } from "./text.js";
import { change, view } from "./view.js";

/**
 * @typedef {object} Column Its functions take a function's number.
 * @property {string} heading
 * @property {string} style `extra` and `minor` columns give way, in that order, in a narrow table.
 * @property {(func: number) => string} text
 * @property {(func: number) => number} [value] To sort by, the largest first; else the text is.
 * @property {Float64Array} [ties] By function, what decides among equal values.
 * @property {(func: number) => string} [tone] A further class for the cell.
 */

const ROWS_AT_A_TIME = 50;
/** Making more rows to reach a chosen one would stall the page. */
const FARTHEST_MARKED_ROW = 500;

/** @type {Column} */
export const NAME_COLUMN = { heading: "Function", style: "function", text: labelOf };
/** @type {Column} */
export const MODULE_COLUMN = {
  heading: "Module",
  style: "origin minor",
  text: (func) => data.functions[func][1],
};

export class Table {
  #body = /** @type {HTMLTableSectionElement} */ (byId("rows"));
  #scroller = byId("table-scroller");
  /** @type {Column[]} */
  #columns = [];
  /** @type {number[]} */
  #functions = [];

  /** @param {(func: number | null, gesture?: string) => void} choose */
  constructor(choose) {
    this.choose = choose;
    this.#body.onclick = ({ target }) => {
      const row = /** @type {Element} */ (target).closest("tr");
      // A drag over a name is for copying it.
      if (row && getSelection()?.isCollapsed !== false) this.#toggle(row.sectionRowIndex);
    };
    this.#body.onkeydown = (event) => this.#press(event);
    byId("more").onclick = () => this.#addRows();
    this.#scroller.onscroll = () => {
      const { scrollTop, clientHeight, scrollHeight } = this.#scroller;
      if (scrollTop + 2 * clientHeight > scrollHeight) this.#addRows();
    };
  }

  /** @param {Column[]} columns @param {number[]} functions @param {number} sort @param {boolean} reversed */
  show(columns, functions, sort, reversed) {
    this.#functions = sortedBy(columns[sort] ?? columns[0], functions, reversed);
    this.#showHeadings(columns, columns[sort] ? sort : 0, reversed);
    this.#columns = columns;
    const hadFocus = this.#body.contains(document.activeElement);
    this.#body.replaceChildren();
    this.#addRows();
    if (hadFocus) this.#body.rows[0]?.focus({ preventScroll: true });
    byId("no-rows").hidden = functions.length > 0;
    this.#scroller.scrollTop = 0;
  }

  /** Marks the chosen function's row, and scrolls to it. @param {number | null} func */
  mark(func) {
    const index = this.#functions.indexOf(func ?? -1);
    while (index >= this.#body.rows.length && index < FARTHEST_MARKED_ROW) this.#addRows();
    const chosen = this.#body.rows[index];
    const wasChosen = chosen?.ariaCurrent === "true";
    for (const row of this.#body.rows) {
      row.ariaCurrent = row === chosen ? "true" : null;
      row.tabIndex = row === (chosen ?? this.#body.rows[0]) ? 0 : -1;
    }
    if (!chosen || wasChosen) return;
    // `scrollIntoView` would move the page too.
    const { scrollTop, clientHeight } = this.#scroller;
    const highest = chosen.offsetTop - byId("columns").offsetHeight;
    const lowest = chosen.offsetTop + chosen.offsetHeight - clientHeight;
    this.#scroller.scrollTop = Math.min(highest, Math.max(scrollTop, lowest));
  }

  /** The buttons stay, so that the one that sorted keeps the focus. @param {Column[]} columns @param {number} sort @param {boolean} reversed */
  #showHeadings(columns, sort, reversed) {
    const row = byId("columns");
    if (columns.length !== row.children.length) {
      const headings = columns.map((column, index) => {
        const heading = element("th", "", column.style.replace("meter", ""));
        heading.appendChild(element("button", column.heading)).onclick = () =>
          change({ sort: index, reversed: index === view.sort && !view.reversed }, "sorting");
        return heading;
      });
      row.replaceChildren(...headings);
    }
    const direction = Boolean(columns[sort].value) === reversed ? "ascending" : "descending";
    for (const [index, heading] of [...row.children].entries()) {
      heading.ariaSort = index === sort ? direction : null;
    }
  }

  #addRows() {
    const shown = this.#body.rows.length;
    for (const func of this.#functions.slice(shown, shown + ROWS_AT_A_TIME)) {
      const row = this.#body.insertRow();
      row.tabIndex = -1;
      if (func === view.func && shown >= FARTHEST_MARKED_ROW) row.ariaCurrent = "true";
      row.append(...this.#columns.map((column) => cellOf(column, func)));
    }
    const hidden = this.#functions.length - this.#body.rows.length;
    byId("more").hidden = hidden === 0;
    byId("more").textContent = counted(hidden, "more function");
  }

  /** @param {number} index */
  #toggle(index) {
    this.choose(this.#functions[index] === view.func ? null : this.#functions[index]);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (isBrowserShortcut(event) || !(event.target instanceof HTMLTableRowElement)) return;
    const index = event.target.sectionRowIndex;
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (step) {
      if (index + step === this.#body.rows.length) this.#addRows();
      const row = this.#body.rows[index + step];
      row?.focus({ preventScroll: true });
      if (row) this.choose(this.#functions[index + step], "browsing");
    } else if (event.key === "Enter" || event.key === " ") {
      this.#toggle(index);
    } else {
      return;
    }
    event.preventDefault();
  }
}

/** @param {Column} column @param {number} func */
function cellOf(column, func) {
  const cell = element("td", "", `${column.style} ${column.tone?.(func) ?? ""}`);
  const text = column.text(func);
  cell.append(column === NAME_COLUMN ? nameElement(func) : text);
  if (column.style.includes("origin")) cell.title = text;
  if (column.style.includes("meter")) cell.style.setProperty("--share", text);
  return cell;
}

/** @param {Column} column @param {number[]} functions @param {boolean} reversed */
function sortedBy(column, functions, reversed) {
  const { value, ties } = column;
  const keys = value ? new Float64Array(data.functions.length) : alphabeticalRanks(column);
  if (value) for (const func of functions) keys[func] = -value(func);
  const sorted = functions.toSorted((a, b) => keys[a] - keys[b] || (ties ? ties[b] - ties[a] : 0));
  return reversed ? sorted.reverse() : sorted;
}

/** By function. Texts do not change with the view, so they are compared once. */
const alphabeticalRanks = memo((/** @type {Column} */ column) => {
  const texts = data.functions.map((_, func) => column.text(func).toLowerCase());
  const sorted = [...texts.keys()].sort((a, b) =>
    texts[a] < texts[b] ? -1 : Number(texts[a] > texts[b]),
  );
  const ranks = new Float64Array(texts.length);
  for (const [rank, func] of sorted.entries()) ranks[func] = rank;
  return ranks;
});
