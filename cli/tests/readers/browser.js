// Opens local pages in Chromium or Firefox, and fails if one throws, logs an error or opens a dialog.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

const puppeteer = createRequire(`${process.env.TOOLS}/`)("puppeteer-core");

/** Only a hang should reach it, even on a busy machine. */
const PATIENCE_MS = 120_000;

const BROWSERS = {
  chromium: {
    program: process.env.CHROMIUM ?? "chromium",
    browser: "chrome",
    ignoreDefaultArgs: ["--hide-scrollbars"],
    args: [
      "--disable-gpu",
      "--disable-quic",
      // speedscope needs WebGL, which this provides without a GPU.
      "--enable-unsafe-swiftshader",
      // Chromium has no sandbox for root.
      ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
    ],
  },
  firefox: {
    program: process.env.FIREFOX ?? "firefox-esr",
    browser: "firefox",
    args: ["--offline"],
    extraPrefsFirefox: {
      // Pages see a light system, and Firefox's own services stay off the network.
      "layout.css.prefers-color-scheme.content-override": 1,
      "network.dns.disabled": true,
      // Spare processes are slow to start, and one tab needs none.
      "dom.ipc.processPrelaunch.enabled": false,
    },
  },
};

/**
 * Runs `use(page, log)` in the browser of that name. `log.requests` grows by every URL that the page
 * asks for. `log.errors` must be empty at the end.
 */
export async function withPage(browserName, use) {
  const { program, ...options } = BROWSERS[browserName];
  const find = `command -v "$0" || { echo "No $0: run scripts/setup.sh node" >&2; exit 1; }`;
  const executablePath = execFileSync("sh", ["-c", find, program], { encoding: "utf8" }).trim();
  const browser = await puppeteer.launch({ ...options, executablePath, timeout: PATIENCE_MS });
  const [requests, errors] = [[], []];
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("request", (request) => requests.push(request.url()));
    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
    page.on("dialog", (dialog) => errors.push(dialog.message()) && dialog.dismiss());
    // Firefox 140 has no such command, so it is started offline.
    if (browserName === "chromium") await page.setOfflineMode(true);
    assert.equal(await page.evaluate(() => navigator.onLine), false);
    await use(page, { requests, errors });
  } finally {
    await browser.close();
    assert.deepEqual(errors, []);
  }
}
