// A browser for tests and benchmarks. It takes a JSON line [action, ...arguments] at a time, and
// answers with {value} or {error}. Usage: node browser.mjs CHROMIUM
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking"],
});
let page;
let problems = [];

// Waits for the timeline, and then for the profile and the URL, which follow it on timers. A later
// timer fires after earlier ones, however slow the machine.
const settle = () =>
  page.evaluate(
    () =>
      new Promise((done) =>
        requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done, 200))),
      ),
  );

const labelled = (text) => page.locator(".label", { hasText: text }).first();

// The point at a part of the timeline's width, on the line with this label or on the axis.
async function pointAt(label, part) {
  const states = await page.locator("#states").boundingBox();
  const line = await (label ? labelled(label) : page.locator("#scales")).boundingBox();
  return [states.x + states.width * part, line.y + 9];
}

const changes = {
  async open(path, hash = "", colorScheme = "light") {
    await page?.context().close();
    page = await browser.newPage({ viewport: { width: 1400, height: 820 }, colorScheme });
    problems = [];
    const url = path.startsWith("http:") ? path : pathToFileURL(path).href;
    page.on("console", (message) => problems.push(`console: ${message.text()}`));
    page.on("pageerror", (error) => problems.push(`error: ${error.stack}`));
    page.on("dialog", (dialog) => problems.push("a dialog opened") && dialog.dismiss());
    page.on("request", (request) => {
      if (request.url().split("#")[0] !== url) problems.push(`request: ${request.url()}`);
    });
    await page.goto(url + hash);
  },
  click: (selector, options) => page.locator(selector).first().click(options),
  fill: (selector, text) => page.fill(selector, text),
  choose: (selector, value) => page.selectOption(selector, value),
  press: (key) => page.keyboard.press(key),
  hover: async (label, part) => page.mouse.move(...(await pointAt(label, part))),
  async wheel(label, part, distance) {
    await changes.hover(label, part);
    await page.mouse.wheel(0, distance);
  },
  async drag(label, from, to) {
    await changes.hover(label, from);
    await page.mouse.down();
    await page.mouse.move(...(await pointAt(label, to)), { steps: 3 });
    await page.mouse.up();
  },
};

const questions = {
  problems: () => problems,
  texts: (selector) => page.locator(`${selector} >> visible=true`).allInnerTexts(),
  evaluate: (expression) => page.evaluate(expression),
  screenshot: (path) => page.screenshot({ path }).then(() => path),
  // The colours down one column of a line's band, as #rrggbbaa.
  async column(label, part) {
    const point = await pointAt(label, part);
    return page.evaluate(([x, y]) => {
      const canvas = document.getElementById("states");
      const { left, top } = canvas.getBoundingClientRect();
      const copy = new OffscreenCanvas(1, 16).getContext("2d");
      copy.drawImage(canvas, -Math.floor(x - left), -Math.round(y - top - 8));
      const { data } = copy.getImageData(0, 0, 1, 16);
      const digits = [...data].map((byte) => byte.toString(16).padStart(2, "0")).join("");
      return digits.match(/.{8}/g).map((colour) => `#${colour}`);
    }, point);
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [action, ...values] = JSON.parse(line);
  try {
    const value = await (changes[action] ?? questions[action])(...values);
    if (action in changes) await settle();
    console.log(JSON.stringify({ value: value ?? null }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
await browser.close();
