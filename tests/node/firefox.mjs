// Firefox, with a few of the actions of browser.mjs. Usage: node firefox.mjs FIREFOX
// Playwright needs a Firefox of its own, so this uses Puppeteer, which speaks WebDriver BiDi.
import puppeteer from "puppeteer-core";
import { goBack, serve, urlOf, WINDOW } from "./driver.mjs";

const browser = await puppeteer.launch({
  browser: "firefox",
  executablePath: process.argv[2],
  defaultViewport: WINDOW,
  timeout: 120_000,
});
const page = await browser.newPage();
const problems = [];
page.on("console", (message) => problems.push(`console: ${message.text()}`));
page.on("pageerror", (error) => problems.push(`error: ${error.stack}`));

const changes = {
  open: (path, hash = "") => page.goto(urlOf(path) + hash).then(() => null),
  click: (selector) => page.click(selector),
  focus: (selector) => page.focus(selector),
  async press(...keys) {
    for (const chord of keys.map((key) => key.split("+"))) {
      for (const key of chord) await page.keyboard.down(key);
      for (const key of chord.reverse()) await page.keyboard.up(key);
    }
  },
  back: () => page.evaluate(goBack),
};

const questions = {
  problems: () => problems,
  texts: (selector) =>
    page.$$eval(selector, (all) =>
      all.filter((element) => element.checkVisibility()).map((element) => element.innerText),
    ),
  evaluate: (expression) => page.evaluate(expression),
  screenshot: (path) => page.screenshot({ path }).then(() => path),
};

await serve(changes, questions);
await browser.close();
