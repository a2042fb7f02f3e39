// How fast a board of 200 machines and a thread of 100,000 messages open, and how they scroll.
// Every machine is real: each joins, tells the first of its Bedos, and stops.

import { Fleet } from "./harness.js";
/** @import { Page } from "playwright-core" */

const [MACHINES, MESSAGES, OPENINGS, FRAMES] = [200, 100_000, 9, 600];
/** In each frame: 2,400 pixels a second, a brisk flick. */
const STEP = 40;

/** @param {number[]} values @param {number} share */
const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1].toFixed(0);

/**
 * From the start of a load with nothing cached, to the frame after the one that holds `selector`.
 * @param {Page} page @param {string} path @param {string} selector
 */
async function opening(page, path, selector) {
  await page.goto(path, { waitUntil: "commit" });
  return page.evaluate(async (selector) => {
    const frame = () => new Promise(requestAnimationFrame);
    while (!document.querySelector(selector) && performance.now() < 30_000) await frame();
    await frame();
    return performance.now();
  }, selector);
}

/**
 * The time between frames while it scrolls to and fro, and in how many it had run out of content.
 * @param {Page} page @param {string} selector @param {number} step
 */
function scrolling(page, selector, step) {
  return page.locator(selector).evaluate(
    async (scroller, { step, frames }) => {
      const gaps = [];
      let [last, stalls] = [await new Promise(requestAnimationFrame), 0];
      while (gaps.length < frames) {
        const before = scroller.scrollTop;
        scroller.scrollTop += gaps.length < frames / 2 ? step : -step / 2;
        if (scroller.scrollTop === before) stalls++;
        const now = await new Promise(requestAnimationFrame);
        gaps.push(now - last);
        last = now;
      }
      return { gaps, stalls };
    },
    { step, frames: FRAMES },
  );
}

const fleet = await Fleet.create();
try {
  const first = await fleet.add("first");
  for (let number = 1; number < MACHINES; number++) {
    const machine = await fleet.add(`machine-${number}`, "invite", `127.77.0.${number}`);
    await machine.ok(`tags set rack-${number % 8}`);
    await machine.ok("recruit builder --job", "Builds and tests each branch", "--", "true");
    await machine.stop();
  }
  const { id } = await first.ok("thread new Long --with machine-1");
  const line = (/** @type {number} */ number) =>
    `Message ${number}, with **bold** and \`code\`. ${"More words follow. ".repeat(number % 12)}`;
  await first.sayLines(
    id,
    Array.from({ length: MESSAGES }, (_, number) => line(number)),
  );
  const [middle] = (await first.ok("search", `Message ${MESSAGES / 2},`)).messages;

  const page = await fleet.open(first);
  /** @type {[string, string, string, string, number][]} */
  const cases = [
    ["board", "/", `.tile:nth-child(${MACHINES})`, ".view", STEP],
    ["thread, at its end", `/threads/${id}`, ".message .prose", ".scroller", -STEP],
    ["thread, in its middle", `/threads/${id}?at=${middle.id}`, ".sought", ".scroller", STEP],
  ];
  /** @type {Record<string, object>} */
  const table = {};
  for (const [name, path, ready, scroller, step] of cases) {
    const times = [];
    while (times.length < OPENINGS) times.push(await opening(page, path, ready));
    const { gaps, stalls } = await scrolling(page, scroller, step);
    table[name] = {
      "opens, median ms": quantile(times, 0.5),
      slowest: quantile(times, 1),
      "frame, median ms": quantile(gaps, 0.5),
      p95: quantile(gaps, 0.95),
      p99: quantile(gaps, 0.99),
      stalls,
    };
  }
  console.table(table);
} finally {
  await fleet.close();
}
