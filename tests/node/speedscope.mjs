// Opens files in speedscope, in a headless browser, and prints what it made of them as JSON.
//
// Usage: node speedscope.mjs BROWSER FILE...
// The package has only the built page, so the result is taken from the page's own export.
import { readFile } from "node:fs/promises";
import { chromium } from "playwright-core";

const PAGE = import.meta.resolve("speedscope/dist/release/index.html");

/**
 * The time in each innermost frame of a saved profile, in that profile's unit.
 * @param {any} profile
 * @param {{name: string}[]} frames
 */
function selfTimes(profile, frames) {
  const times = new Map();
  /** @type {(frame: number | undefined, time: number) => void} */
  const add = (frame, time) => {
    if (frame === undefined) return;
    const { name } = frames[frame];
    times.set(name, (times.get(name) ?? 0) + time);
  };
  const stack = [];
  let since = 0;
  for (const event of profile.events ?? []) {
    add(stack.at(-1), event.at - since);
    since = event.at;
    if (event.type === "O") stack.push(event.frame);
    else stack.pop();
  }
  for (const [i, sample] of (profile.samples ?? []).entries()) {
    add(sample.at(-1), profile.weights[i]);
  }
  return Object.fromEntries(times);
}

/**
 * @param {import("playwright-core").Page} page
 * @param {string} file
 */
async function load(page, file) {
  /** @type {string[]} */
  const complaints = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => {
    // The others are the browser's own, on fonts and WebGL.
    if (/^(ts=|Tried|Frame|Failed to load format)/.test(message.text())) {
      complaints.push(message.text());
    }
  });
  const refusal = new Promise((_, reject) => {
    page.on("dialog", (dialog) => reject(new Error(`${file}: ${dialog.message()}`)));
  });
  await page.goto(PAGE);
  await page.setInputFiles("input[type=file]", file);
  await Promise.race([page.getByText(/^\W*Export$/).waitFor(), refusal]);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.keyboard.press("Control+s"),
  ]);
  const saved = JSON.parse(await readFile(await download.path(), "utf8"));
  const profiles = saved.profiles.map((/** @type {any} */ profile) => ({
    name: profile.name,
    unit: profile.unit,
    self: selfTimes(profile, saved.shared.frames),
  }));
  return { complaints, profiles };
}

const [executablePath, ...files] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--enable-unsafe-swiftshader"] });
try {
  // The page is drawn in software, so a small one is much quicker.
  const context = await browser.newContext({
    offline: true,
    viewport: { width: 800, height: 200 },
  });
  context.setDefaultTimeout(100_000); // only ends a hang
  const results = [];
  for (const file of files) {
    const page = await context.newPage();
    results.push(await load(page, file));
    await page.close();
  }
  console.log(JSON.stringify(results));
} finally {
  await browser.close();
}
