// Loads traces with the engine of Chrome's performance panel, and prints their tracks as JSON.
//
// Usage: node trace_engine.mjs FILE...
import { analyzeTrace } from "@paulirish/trace_engine/analyze-trace.mjs";

/** @param {string} file */
async function tracksOf(file) {
  const { parsedTrace } = await analyzeTrace(file);
  const tracks = [];
  for (const [pid, { threads }] of parsedTrace.data.Renderer.processes) {
    for (const [tid, thread] of threads) {
      const slices = thread.entries.map(({ name, dur, args }) => ({
        name,
        ns: Math.round((dur ?? 0) * 1000),
        args,
      }));
      tracks.push({ pid, tid, name: thread.name, slices });
    }
  }
  return tracks;
}

const results = [];
for (const file of process.argv.slice(2)) results.push(await tracksOf(file));
console.log(JSON.stringify(results));
