// The sortable table of functions.

import { data, labelOf, nameOf } from "./model.js";
import { byId, counted, element } from "./text.js";

/**
 * @typedef {object} Column Its functions take a function's number.
 * @property {string} heading
 * @property {string} style
 * @property {(func: number) => string} text
 * @property {(func: number) => number} [value] To sort by, the largest first; else the text is.
 * @property {(func: number) => string} [tone] A further class for the cell.
 */

const ROWS_AT_A_TIME = 100;

/** @type {Column} */
const NAME_COLUMN = { heading: "Function", style: "", text: labelOf };

/** @type {Column[]} */
export const IDENTITY_COLUMNS = [
  NAME_COLUMN,
  { heading: "Module", style: "origin", text: (func) => data.functions[func][1] },
];

export class Table {
  /** @type {number[]} */
  #functions = [];
  #limit = ROWS_AT_A_TIME;
  #reversed = false;

  /**
   * @param {Column[]} columns It starts sorted by the first.
   * @param {(func: number) => void} choose
   */
  constructor(columns, choose) {
    this.columns = columns;
    this.sortedBy = columns[0];
    this.choose = choose;
    this.headings = columns.map((column) => {
      const heading = element("th", "", column.style.replace("meter", ""));
      heading.appendChild(element("button", column.heading)).onclick = () => {
        this.#reversed = column === this.sortedBy && !this.#reversed;
        this.sortedBy = column;
        this.show(this.#functions);
      };
      return heading;
    });
    byId("columns").append(...this.headings);
    byId("more").onclick = () => {
      this.#limit *= 2;
      this.#render();
    };
  }

  /** @param {number[]} functions */
  show(functions) {
    const { value, text } = this.sortedBy;
    /** @type {(a: number, b: number) => number} */
    const order = value
      ? (a, b) => value(b) - value(a)
      : (a, b) => Number(text(a) > text(b)) - Number(text(a) < text(b));
    this.#functions = functions.sort(this.#reversed ? (a, b) => order(b, a) : order);
    const direction = Boolean(value) === this.#reversed ? "ascending" : "descending";
    for (const [index, heading] of this.headings.entries()) {
      heading.ariaSort = this.columns[index] === this.sortedBy ? direction : null;
    }
    this.#limit = ROWS_AT_A_TIME;
    this.#render();
  }

  #render() {
    const rows = document.createDocumentFragment();
    for (const func of this.#functions.slice(0, this.#limit)) {
      const cells = this.columns.map((column) => this.#cell(column, func));
      rows.appendChild(element("tr")).append(...cells);
    }
    byId("rows").replaceChildren(rows);
    const hidden = this.#functions.length - this.#limit;
    byId("more").hidden = hidden <= 0;
    byId("more").textContent = counted(hidden, "more function");
  }

  /** @param {Column} column @param {number} func */
  #cell(column, func) {
    const text = column.text(func);
    const cell = element("td", "", `${column.style} ${column.tone?.(func) ?? ""}`);
    cell.title = column === NAME_COLUMN ? nameOf(func) : text;
    if (column.style.includes("meter")) cell.style.setProperty("--share", text);
    if (column !== NAME_COLUMN) cell.append(text);
    else cell.appendChild(element("button", text)).onclick = () => this.choose(func);
    return cell;
  }
}
