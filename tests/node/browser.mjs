// Chromium, for tests and benchmarks; see driver.mjs. Usage: node browser.mjs CHROMIUM
import axe from "axe-core";
import { chromium } from "playwright-core";
import { goBack, serve, urlOf, WINDOW } from "./driver.mjs";

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking"],
});
let page;
let problems = [];

const labelled = (text) => page.locator(".label", { hasText: text }).first();

// In one step in the page, since a live one may replace its labels at any time.
function topOfLabel(text) {
  const has = (label) => label.textContent.toLowerCase().includes(text.toLowerCase());
  return [...document.querySelectorAll(".label")].find(has).getBoundingClientRect().y;
}

// The point at a part of the timeline's width, on the line with this label or on the axis.
async function pointAt(label, part) {
  const states = await page.locator("#states").boundingBox();
  if (label) await labelled(label).waitFor();
  const top = label
    ? await page.evaluate(topOfLabel, label)
    : (await page.locator("#scales").boundingBox()).y;
  return [states.x + states.width * part, top + 9];
}

const changes = {
  async open(path, hash = "", colorScheme = "light") {
    await page?.context().close();
    page = await browser.newPage({ viewport: WINDOW, colorScheme });
    problems = [];
    const url = urlOf(path);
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
  focus: (selector) => page.locator(selector).first().focus(),
  async press(...keys) {
    for (const key of keys) await page.keyboard.press(key);
  },
  resize: (width, height) => page.setViewportSize({ width, height }),
  back: () => page.evaluate(goBack),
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
  // What axe-core finds against WCAG 2.1, levels A and AA.
  async violations() {
    await page.evaluate(axe.source);
    const { violations } = await page.evaluate(() =>
      window.axe.run({
        runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"],
        resultTypes: ["violations"],
      }),
    );
    return violations.flatMap(({ id, nodes }) =>
      nodes.map(({ html, failureSummary }) => `${id}: ${html}: ${failureSummary}`),
    );
  },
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

await serve(changes, questions);
await browser.close();
