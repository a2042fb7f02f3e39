// How fast a board and a town of 200 machines and a thread of 100,000 messages open, and how they move.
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

/**
 * The time between frames while the visitor walks down and to the right, and in how many the view stood still.
 * @param {Page} page
 */
async function walking(page) {
  for (const key of ["ArrowDown", "ArrowRight"]) await page.keyboard.down(key);
  const measured = await page.locator("canvas").evaluate(async (/** @type {HTMLCanvasElement} */ canvas, frames) => {
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const gaps = [];
    let [last, stalls, camera] = [await new Promise(requestAnimationFrame), 0, ""];
    while (gaps.length < frames) {
      const now = await new Promise(requestAnimationFrame);
      gaps.push(now - last);
      last = now;
      if (camera === String(context.getTransform())) stalls++;
      camera = String(context.getTransform());
    }
    return { gaps, stalls };
  }, FRAMES);
  for (const key of ["ArrowDown", "ArrowRight"]) await page.keyboard.up(key);
  return measured;
}

/**
 * A page on which every machine seems to be online with three Bedos at work, since a town of ghosts stands still.
 * @param {Page} page
 */
async function busy(page) {
  await page.route("**/api/fleet", async (route) => {
    const response = await route.fetch();
    const answer = await response.json();
    for (const machine of answer.ok.machines) {
      const worker = (/** @type {string} */ id) => {
        const handle = `@${id}.${machine.name}`;
        return { ...machine.bedos[0], id, name: id, handle, online: true, working: true, status: `Testing ${handle}` };
      };
      Object.assign(machine, { online: true, bedos: ["builder", "tester", "reviewer"].map(worker) });
    }
    await route.fulfill({ response, body: `${JSON.stringify(answer)}\n` });
  });
  return page;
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
  const crowded = await busy(await fleet.open(first));
  const farOut = async () => {
    for (let presses = 0; presses < 5; presses++) await crowded.keyboard.press("-");
    return walking(crowded);
  };
  const [town, thread] = ["/royale?machine=machine-20", `/threads/${id}`];
  /** @type {[string, Page, string, string, () => ReturnType<typeof scrolling>][]} */
  const cases = [
    ["board", page, "/", `.tile:nth-child(${MACHINES})`, () => scrolling(page, ".view", STEP)],
    ["thread, at its end", page, thread, ".message .prose", () => scrolling(page, ".scroller", -STEP)],
    ["thread, in its middle", page, `${thread}?at=${middle.id}`, ".sought", () => scrolling(page, ".scroller", STEP)],
    ["town", page, town, "canvas[width]", () => walking(page)],
    ["town, all at work", crowded, town, "canvas[width]", () => walking(crowded)],
    ["town, all at work, zoomed out", crowded, town, "canvas[width]", farOut],
  ];
  /** @type {Record<string, object>} */
  const table = {};
  for (const [name, page, path, ready, move] of cases) {
    const times = [];
    while (times.length < OPENINGS) times.push(await opening(page, path, ready));
    const { gaps, stalls } = await move();
    table[name] = {
      "opens, median ms": quantile(times, 0.5),
      slowest: quantile(times, 1),
      "frame, median ms": quantile(gaps, 0.5),
      p95: quantile(gaps, 0.95),
      p99: quantile(gaps, 0.99),
      "frames a second": ((1000 * gaps.length) / gaps.reduce((sum, gap) => sum + gap)).toFixed(1),
      stalls,
    };
  }
  console.table(table);
} finally {
  await fleet.close();
}
