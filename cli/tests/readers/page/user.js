// What a user does to the page with mouse and keyboard, and what they then see.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";

export const ROW_HEIGHT = 18;

let loads = 0;

/** What the command prints. */
export function stackbeat(...words) {
  return execFileSync("stackbeat", words, { encoding: "utf8", stdio: "pipe" });
}

export class User {
  constructor(page, browserName) {
    this.page = page;
    this.browserName = browserName;
  }

  /** A new query makes the browser load the page, even if only the fragment would differ. */
  async open(name, fragment = "") {
    const url = `${pathToFileURL(`${name}.html`)}?${loads++}${fragment}`;
    // A blank page may not open a file.
    if (this.page.url() === "about:blank") await this.page.goto(url);
    else await this.leaveBy(`location.assign(${JSON.stringify(url)})`);
    await this.settle();
  }

  reload() {
    return this.leaveBy("location.reload()");
  }

  /**
   * Runs a statement that leads to another document, and waits for that. Puppeteer's own waiting
   * can hang in Firefox once a page has changed its history.
   */
  async leaveBy(statement) {
    const left = await this.page.evaluate(`setTimeout(() => ${statement}), performance.timeOrigin`);
    const hasArrived = `performance.timeOrigin !== ${left} && document.readyState === "complete"`;
    const deadline = Date.now() + this.page.getDefaultTimeout();
    // A question fails if it comes between the two documents.
    while (!(await this.page.evaluate(hasArrived).catch(() => false))) {
      assert.ok(Date.now() < deadline, `${statement} led nowhere`);
      await sleep(20);
    }
    await this.settle();
  }

  /**
   * Runs `act(elements, ...values)` in the page. It takes one round trip, where Puppeteer's `$$eval`
   * takes several, which are slow in Firefox.
   */
  withAll(selector, act, ...values) {
    const elements = `[...document.querySelectorAll(${JSON.stringify(selector)})]`;
    return this.page.evaluate(`(${act})(${elements}, ...${JSON.stringify(values)})`);
  }

  withFirst(selector, act, ...values) {
    return this.withAll(selector, `([first], ...rest) => (${act})(first, ...rest)`, ...values);
  }

  /** Waits until the page has heard of scrolling and resizing, which come with the next frame. */
  settle() {
    return this.page.evaluate(
      () => new Promise((done) => requestAnimationFrame(() => setTimeout(done))),
    );
  }

  async resize(width, height) {
    const viewport = { width, height };
    // Puppeteer's call also sets the screen's orientation, which Firefox 140 refuses.
    const context = this.page.mainFrame().browsingContext;
    await (context ? context.setViewport({ viewport }) : this.page.setViewport(viewport));
    // Puppeteer's own waiting needs `eval`, which the page forbids.
    const hasArrived = `innerWidth === ${width} && innerHeight === ${height}`;
    while (!(await this.page.evaluate(hasArrived))) await this.settle();
    await this.settle();
  }

  fragment() {
    return this.page.evaluate(() => location.hash);
  }

  /** Goes back or forward. */
  travel(steps) {
    const go = (steps) =>
      new Promise((done) => {
        addEventListener("popstate", () => done(), { once: true });
        history.go(steps);
      });
    return this.page.evaluate(go, steps);
  }

  text(selector) {
    return this.withFirst(selector, (element) => element.textContent);
  }

  texts(selector) {
    return this.withAll(selector, (all) => all.map((element) => element.textContent));
  }

  value(selector) {
    return this.withFirst(selector, (field) => field.value);
  }

  async sees(selector, expected) {
    const read = (element) => (element.checkVisibility() ? element.textContent : "(hidden)");
    const check = expected instanceof RegExp ? assert.match : assert.equal;
    check(await this.withFirst(selector, read), expected);
  }

  isShown(selector) {
    return this.withFirst(selector, (element) => element.checkVisibility());
  }

  isInWindow(selector) {
    return this.withFirst(selector, (element) => {
      const { top, bottom } = element.getBoundingClientRect();
      return element.checkVisibility() && top >= 0 && bottom <= innerHeight;
    });
  }

  /** The texts of the children of each element. */
  cells(selector) {
    const read = (rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent));
    return this.withAll(selector, read);
  }

  rows() {
    return this.cells("#rows tr");
  }

  names() {
    return this.texts("#rows .function");
  }

  /** Clicks the first element that the selector finds and whose text starts so. */
  async click(selector, text = "", heldKey = "") {
    const locate = (all, text) => {
      const element = all.find((it) => it.checkVisibility() && it.textContent.startsWith(text));
      element?.scrollIntoView({ block: "nearest" });
      const box = element?.getBoundingClientRect();
      return box && [box.x + box.width / 2, box.y + box.height / 2];
    };
    const point = await this.withAll(selector, locate, text);
    assert.ok(point, `no ${selector} shows "${text}"`);
    if (heldKey) await this.page.keyboard.down(heldKey);
    await this.page.mouse.click(...point);
    if (heldKey) await this.page.keyboard.up(heldKey);
  }

  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  /** Replaces a field's text in one go, as pasting does. */
  paste(selector, text) {
    const replace = (field, text) => {
      field.focus();
      field.select();
      document.execCommand(text ? "insertText" : "delete", false, text);
    };
    return this.withFirst(selector, replace, text);
  }

  async enterRange(from, to) {
    await this.paste("#from", from);
    await this.paste("#to", to);
    await this.press("Enter");
  }

  /** A point at a fraction of an element's width, and `y` pixels down. */
  pointIn(selector, fraction, y) {
    const locate = (element, fraction, y) => {
      const { left, top, width } = element.getBoundingClientRect();
      return [Math.floor(left + width * fraction), Math.ceil(top + y)];
    };
    return this.withFirst(selector, locate, fraction, y);
  }

  async drag(selector, from, to) {
    await this.page.mouse.move(...(await this.pointIn(selector, from, 5)));
    await this.page.mouse.down();
    await this.page.mouse.move(...(await this.pointIn(selector, to, 5)), { steps: 3 });
    await this.page.mouse.up();
  }

  /** Boxes are found by a fraction of the graph's width, and a row among those in sight. */
  async clickBox(fraction, row, options) {
    const point = await this.pointIn("#flame", fraction, ROW_HEIGHT * row + 3);
    await this.page.mouse.click(...point, options);
  }

  async boxAt(fraction, row) {
    const [x, y] = await this.pointIn("#flame", fraction, ROW_HEIGHT * row + 3);
    await this.page.mouse.move(x, y + 1);
    await this.page.mouse.move(x, y);
    return this.withFirst("#tooltip", (tooltip) => (tooltip.hidden ? "" : tooltip.textContent));
  }

  async seesBox(fraction, row, expected) {
    assert.match(await this.boxAt(fraction, row), expected);
  }

  pixelIn(selector, fraction, y) {
    const read = (canvas, fraction, y) => {
      const pixel = canvas.getContext("2d").getImageData(canvas.width * fraction, y, 1, 1).data;
      return { red: pixel[0], green: pixel[1], blue: pixel[2], alpha: pixel[3] };
    };
    return this.withFirst(selector, read, fraction, y);
  }

  colorOfBox(fraction, row) {
    return this.pixelIn("#flame", fraction, ROW_HEIGHT * row + 3);
  }

  /** The labels that the graph paints when it is next painted. */
  async labelsInGraph() {
    const repaint = (canvas) => {
      const labels = [];
      const context = canvas.getContext("2d");
      context.fillText = (label) => labels.push(label);
      canvas.closest("#flame-scroller").dispatchEvent(new Event("scroll"));
      delete context.fillText;
      return labels;
    };
    return this.withFirst("#flame", repaint);
  }
}
