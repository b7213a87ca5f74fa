// Opens a local page in Chromium, and fails if it throws or asks for anything but files.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const { chromium } = createRequire(`${process.env.TOOLS}/`)("playwright-core");

/** Runs `use(page, requests)`, where `requests` grows by every URL that the page asks for. */
export async function withPage(path, use) {
  const browser = await chromium.launch({
    executablePath: execFileSync("which", [process.env.CHROMIUM ?? "chromium"], {
      encoding: "utf8",
    }).trim(),
    // Chromium has no sandbox for root.
    chromiumSandbox: process.getuid() !== 0,
    args: ["--disable-gpu", "--disable-quic"],
  });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 860 }, offline: true });
    const [requests, errors] = [[], []];
    page.on("request", (request) => requests.push(request.url()));
    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
    page.on("dialog", (dialog) => errors.push(dialog.message()) && dialog.dismiss());
    await page.goto(pathToFileURL(path).href);
    try {
      await use(page, requests);
    } finally {
      assert.deepEqual(errors, []);
    }
  } finally {
    await browser.close();
  }
}
