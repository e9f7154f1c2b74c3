// What the two browsers share. A driver takes a JSON line [action, ...arguments] at a time, and
// answers with {value} or {error}.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

export const WINDOW = { width: 1400, height: 820 };

export const urlOf = (path) => (path.startsWith("http:") ? path : pathToFileURL(path).href);

// Runs in the page. It waits for the timeline, and then for the profile and the URL, which follow
// it on timers. A later timer fires after earlier ones, however slow the machine.
const settled = () =>
  new Promise((done) =>
    requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done, 200))),
  );

// Runs in the page. The page's own listener was added first, so it has run when this ends.
export const goBack = () =>
  new Promise((done) => {
    addEventListener("popstate", () => done(), { once: true });
    history.back();
  });

// After one of `changes`, the page is left to settle.
export async function serve(changes, questions) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [action, ...values] = JSON.parse(line);
    try {
      const value = await (changes[action] ?? questions[action])(...values);
      if (action in changes) await questions.evaluate(settled);
      console.log(JSON.stringify({ value: value ?? null }));
    } catch (error) {
      console.log(JSON.stringify({ error: String(error) }));
    }
  }
}
