// The royale, with real nodes. What the canvas shows is read from the calls that draw it, and from its pixels.

import assert from "node:assert/strict";
import { after, afterEach, before, test } from "node:test";
import { Fleet, press } from "./harness.js";
/** @import { BrowserContextOptions, Page } from "playwright-core" */
/** @import { Machine } from "./harness.js" */

/** @typedef {{ frames: number, cameras: number[], texts: { text: string, x: number, y: number }[] }} Drawn */

/** @type {Fleet} */
let fleet;
/** @type {Machine} */
let laptop;
/** @type {Machine} */
let gpu;

before(async () => {
  fleet = await Fleet.create();
  laptop = await fleet.add("laptop");
  gpu = await fleet.add("gpu-box", "invite --mine");
  await fleet.meet();
  await gpu.recruitAgent("dev");
  await gpu.ok("recruit dev --name Dev --colour red --job", "Mends tests");
});
afterEach(() => fleet.closePages());
after(() => fleet.close());

/** Runs in the page. It counts the frames, and keeps each one's left edge and the last one's texts. */
function record() {
  /** @type {Drawn} */
  const drawn = { frames: 0, cameras: [], texts: [] };
  const { fillText, setTransform } = CanvasRenderingContext2D.prototype;
  Reflect.set(window, "drawn", drawn);
  /** @this {CanvasRenderingContext2D} @param {any} args */
  CanvasRenderingContext2D.prototype.setTransform = function (...args) {
    Object.assign(drawn, { frames: drawn.frames + 1, texts: [] });
    drawn.cameras.push(args[4]);
    setTransform.apply(this, args);
  };
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    const place = this.getTransform().transformPoint({ x, y });
    drawn.texts.push({ text: text.replace(/[\u2068\u2069]/g, ""), x: place.x, y: place.y });
    fillText.call(this, text, x, y);
  };
}

/** @param {string} query @param {BrowserContextOptions} [options] */
async function openTown(query, options) {
  const page = await fleet.open(laptop, options);
  await page.addInitScript(record);
  await page.goto(`/royale${query}`);
  await page.waitForFunction(() => Reflect.get(window, "drawn").frames > 0);
  return page;
}

/** Where the canvas shows a text, once it does. @param {Page} page @param {string} text */
async function placeOf(page, text) {
  const find = (/** @type {string} */ text) =>
    /** @type {Drawn} */ (Reflect.get(window, "drawn")).texts.findLast((it) => it.text === text);
  return /** @type {Drawn["texts"][number]} */ (await (await page.waitForFunction(find, text)).jsonValue());
}

/** Waits until ten frames of the browser pass with nothing drawn. @param {Page} page */
const comesToRest = (page) =>
  page.waitForFunction(() => {
    const drawn = Reflect.get(window, "drawn");
    drawn.quiet = drawn.seen === drawn.frames ? drawn.quiet + 1 : 0;
    drawn.seen = drawn.frames;
    return drawn.quiet >= 10 && delete drawn.seen;
  });

/**
 * The pixels of a box, which is given from the start of the name on Dev's sign.
 * @param {Page} page @param {number[]} box
 */
async function pixels(page, [left, top, width, height]) {
  const { x, y } = await placeOf(page, "Dev");
  const read = (/** @type {HTMLCanvasElement} */ canvas, /** @type {number[]} */ [x, y, width, height]) => [
    ...(canvas.getContext("2d")?.getImageData(x, y, width, height).data ?? []),
  ];
  return page.locator("canvas").evaluate(read, [x + left, y + top, width, height]);
}

/** From the name on the first office, if that has one desk. */
const FIRST_CAR = { x: 33, y: -334 };
/** Boxes for `pixels`. */
const [PEDALS, CHEST, RAISED_HAND] = [
  [38, -42, 24, 20],
  [42, -65, 1, 1],
  [64, -98, 1, 1],
];

/** @param {Page} page @param {number[]} box @param {(now: number[]) => boolean} wanted */
async function untilPixels(page, box, wanted) {
  for (let frames = 0; !wanted(await pixels(page, box)); frames++) {
    assert.ok(frames < 600, `the pixels at ${box} stayed at ${await pixels(page, box)}`);
    await page.evaluate(() => new Promise(requestAnimationFrame));
  }
}

/** Starts a turn of Dev that lasts until the returned function is called. @param {string} gate */
async function startWork(gate) {
  const { open } = await gpu.gate(gate);
  const { tasks } = await laptop.ok("say @dev", `read ${gate}`);
  return () => open().then(() => laptop.ok("task wait", ...tasks));
}

/** @param {Page} page */
const devRow = (page) => page.getByRole("listitem", { name: "@dev.gpu-box" });

test("a Bedo pedals while it works, raises a hand for a card, turns into a ghost, and shows its card", async () => {
  const page = await openTown("?machine=gpu-box");
  for (const text of ["Dev", "Mends tests", "scripted", "Idle"]) await placeOf(page, text);
  await comesToRest(page);
  const [red, green] = await pixels(page, CHEST);
  assert.ok(red > green + 80, "it wears its own colour");

  const finish = await startWork("first");
  await placeOf(page, "Working");
  const pedals = String(await pixels(page, PEDALS));
  await untilPixels(page, PEDALS, (now) => String(now) !== pedals);
  await finish();
  await comesToRest(page);

  const isSignal = (/** @type {number[]} */ pixel) => String(pixel) === "255,201,51,255";
  assert.ok(!isSignal(await pixels(page, RAISED_HAND)));
  const { tasks } = await laptop.ok("say @dev", "ask make deploy");
  await placeOf(page, "Waiting on a card");
  await untilPixels(page, RAISED_HAND, isSignal);
  const [card] = (await laptop.ok("approvals")).cards;
  assert.equal(await devRow(page).getByRole("link", { name: "waits for" }).getAttribute("href"), `/cards/${card.id}`);
  await laptop.ok("task cancel", ...tasks);
  await devRow(page).getByText("idle", { exact: true }).waitFor();

  await fleet.without(gpu, async () => {
    await placeOf(page, "Its machine is offline");
    const [, faded] = await pixels(page, CHEST);
    assert.ok(faded > green + 50, "the floor shows through it");
    const { x, y } = await placeOf(page, "Dev");
    await page.locator("canvas").click({ position: { x, y } });
    await page.getByRole("dialog", { name: "Dev" }).getByText("offline").waitFor();
  });
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await page.keyboard.press("e");
  await page.getByRole("dialog", { name: "Dev" }).getByRole("link", { name: "Full card" }).click();
  await page.getByRole("heading", { name: "Dev", level: 1 }).waitFor();
  await page.goBack();
  await page.getByRole("button", { name: "Meet Dev" }).waitFor();
});

test("a ball changes nothing, and the list has the card's actions and shows names as text", async () => {
  const markup = "<img src=x>&";
  await gpu.ok("--as chief status-line", markup);
  const finish = await startWork("second");
  const page = await openTown("?machine=gpu-box");
  await placeOf(page, `Idle · ${markup}`);
  await page.getByRole("listitem", { name: "@chief.gpu-box" }).getByText(markup).waitFor();
  /** @type {Set<string>} */
  const asked = new Set();
  page.on("request", (request) => asked.add(new URL(request.url()).pathname));
  await press(devRow(page), "Throw a ball");
  await page.getByText("Ball 1 bounces off Dev. Nothing happens.").waitFor();
  await page.locator("canvas").press("Space");
  await page.getByText("Ball 2 bounces off Dev.").waitFor();
  await page.keyboard.press("e");
  const actions = (/** @type {import("playwright-core").Locator} */ within) =>
    within.locator(".actions").ariaSnapshot();
  assert.equal(await actions(page.getByRole("dialog", { name: "Dev" })), await actions(devRow(page)));
  await press(page, "Close");
  assert.equal((await finish()).state, "completed");
  await comesToRest(page);
  const reads = ["status", "fleet", "threads", "approvals", "tasks"].map((name) => `/api/${name}`);
  assert.deepEqual(
    [...asked].filter((path) => !reads.includes(path)),
    [],
  );
  await devRow(page).getByRole("link", { name: "Open desk" }).click();
  await page.getByRole("heading", { name: "Desk of @dev.gpu-box" }).waitFor();
});

test("a handoff's rider waits while the other machine is off, and then rides there", async () => {
  const page = await openTown("", { viewport: { width: 1900, height: 1000 } });
  const [label, { open }] = ["laptop → @dev.gpu-box", await gpu.gate("third")];
  /** Waits until the rider is on the road below an office, this far right of its name. */
  const isAt = (/** @type {string} */ machine, [least, most] = [0, 200]) =>
    page.waitForFunction(
      ({ label, machine, least, most }) => {
        const { texts } = /** @type {Drawn} */ (Reflect.get(window, "drawn"));
        const [rider, office] = [label, machine].map((text) => texts.find((it) => it.text === text));
        if (!rider || !office) return false;
        return rider.x - office.x > least && rider.x - office.x < most && Math.abs(rider.y - office.y - 350) < 100;
      },
      { label, machine, least, most },
    );
  let id = "";
  await fleet.without(gpu, async () => {
    ({ id } = await laptop.ok("handoff --to @dev", "read third"));
    await isAt("laptop");
    await comesToRest(page);
    await isAt("laptop");
    await page.getByRole("link", { name: label }).waitFor();
  });
  await placeOf(page, "Working");
  const { history } = await laptop.ok("task show", id);
  const answered = history.find((/** @type {{ machine: string }} */ step) => step.machine === "gpu-box").at;
  const setClock = (/** @type {number} */ now) => void (Date.now = () => now);
  await page.evaluate(setClock, Number(new Date(answered)) + 1000);
  await isAt("laptop", [300, 350]);
  await page.evaluate(setClock, Number(new Date(answered)) + 60_000);
  await isAt("gpu-box", [190, 210]);
  await open();
  await laptop.ok("task wait", id);
  await page.waitForFunction((label) => !JSON.stringify(Reflect.get(window, "drawn")).includes(label), label);
});

test("the visitor walks by the keys, and taps a car to drive it", async () => {
  const page = await openTown("", { hasTouch: true, viewport: { width: 1280, height: 1300 } });
  const button = (/** @type {string | RegExp} */ name) => page.getByRole("button", { name, exact: true });
  // The office's wall stops it beside the Chief.
  await page.keyboard.down("ArrowUp");
  await button(/^Meet /).waitFor();
  await page.keyboard.up("ArrowUp");
  await comesToRest(page);

  const { x, y } = await placeOf(page, "laptop");
  await page.locator("canvas").tap({ position: { x: x + FIRST_CAR.x, y: y + FIRST_CAR.y } });
  await button("Get out").waitFor();
  await page.keyboard.down("d");
  await page.waitForFunction(() => !JSON.stringify(Reflect.get(window, "drawn")).includes("laptop"));
  await page.keyboard.up("d");
  await comesToRest(page);
  await button("Get out").tap();
  await button("Drive").waitFor();
});

test("a car jumps at a ramp, and lands on the raceway", async () => {
  const page = await openTown("");
  const flight = await page.evaluate(async (folder) => {
    const { layOut, isOnTrack } = await import(`${folder}/plan.js`);
    const { Visitor, parkedCars } = await import(`${folder}/visitor.js`);
    const plan = layOut(Array.from({ length: 9 }, (_, id) => ({ id, bedos: [] })));
    const visitor = Object.assign(new Visitor(), { car: parkedCars()[0] });
    const aloft = [];
    for (let frame = 0; frame < 150; frame++) {
      visitor.step(plan, { x: 1, y: 0 }, 1 / 60);
      if (visitor.car.height > 0) aloft.push({ x: visitor.x - plan.ramps[0].x, isOnTrack: isOnTrack(plan, visitor) });
    }
    return { start: aloft.at(0), end: aloft.at(-1), frames: aloft.length, height: visitor.car.height };
  }, "/assets/royale");
  assert.ok(Math.abs(Number(flight.start?.x)) < 50 && flight.frames > 20, JSON.stringify(flight));
  assert.deepEqual([flight.end?.isOnTrack, flight.height], [true, 0]);
});

test("with reduced motion a drag still walks, and the card of a Bedo that is retired closes for good", async () => {
  await gpu.ok("recruit temp --name Temp -- true");
  const page = await openTown("?machine=gpu-box", { reducedMotion: "reduce" });
  const { x, y } = await placeOf(page, "Temp");
  await page.locator("canvas").click({ position: { x, y } });
  await page.getByRole("dialog", { name: "Temp" }).waitFor();
  await gpu.ok("retire temp");
  await page.getByText("@temp.gpu-box has left the fleet.").waitFor();
  await gpu.ok("recruit temp --name Temp -- true");
  await placeOf(page, "Temp");
  assert.equal(await page.getByRole("dialog").count(), 0);
  await gpu.ok("retire temp");

  await page.keyboard.press("+");
  await page.keyboard.press("+");
  await page.locator("canvas").hover();
  await page.mouse.down();
  await comesToRest(page);
  await page.evaluate(() => (Reflect.get(window, "drawn").cameras = []));
  await page.mouse.move(300, 400);
  await page.waitForFunction(() => new Set(Reflect.get(window, "drawn").cameras).size > 8);
  /** @type {number[]} */
  const cameras = await page.evaluate(() => Reflect.get(window, "drawn").cameras);
  const strides = cameras.slice(1).map((camera, at) => Math.abs(camera - cameras[at]));
  assert.ok(Math.max(...strides) < 40, `it moved by ${strides} pixels a frame`);
  await page.mouse.up();
});

test("lots keep their places when a machine leaves and another joins, also after a reload", async () => {
  const first = await fleet.add("a-first");
  await fleet.add("b-second");
  const page = await openTown("?machine=nowhere", { viewport: { width: 1900, height: 1400 } });
  await page.getByText("No machine is called nowhere.").waitFor();
  const offset = async (/** @type {string} */ name) => {
    await placeOf(page, name);
    await comesToRest(page);
    const [own, other] = [await placeOf(page, "laptop"), await placeOf(page, name)];
    return [Math.round((other.x - own.x) / 660), Math.round((other.y - own.y) / 490)].map((it) => it + 0);
  };
  const before = { first: await offset("a-first"), second: await offset("b-second"), gpu: await offset("gpu-box") };
  await first.stop();
  await laptop.ok("machine remove a-first");
  await page.getByRole("link", { name: "a-first" }).waitFor({ state: "detached" });
  assert.deepEqual([await offset("b-second"), await offset("gpu-box")], [before.second, before.gpu]);
  await fleet.add("z-last");
  await placeOf(page, "z-last");
  await page.reload();
  assert.deepEqual(
    { first: await offset("z-last"), second: await offset("b-second"), gpu: await offset("gpu-box") },
    before,
  );
});

test("it is loaded only when opened, and draws nothing while hidden, left, or asked to keep still", async () => {
  const finish = await startWork("fourth");
  const page = await fleet.open(laptop);
  await page.addInitScript(record);
  await page.reload();
  const fetched = () =>
    page.evaluate(() => performance.getEntries().filter(({ name }) => name.includes("/royale/")).length);
  await page.getByRole("img", { name: "working" }).waitFor();
  assert.equal(await fetched(), 0);
  await page.getByRole("link", { name: "Royale" }).click();
  await page.getByRole("link", { name: "gpu-box", exact: true }).click();
  assert.ok((await fetched()) > 0);

  const keepsDrawing = async () => {
    const frames = await page.evaluate(() => Reflect.get(window, "drawn").frames);
    await page.waitForFunction((frames) => Reflect.get(window, "drawn").frames > frames + 90, frames);
  };
  const hide = (/** @type {boolean} */ value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  };
  await keepsDrawing();
  await page.evaluate(hide, true);
  await comesToRest(page);
  await page.evaluate(hide, false);
  await keepsDrawing();
  await page.emulateMedia({ reducedMotion: "reduce" });
  await comesToRest(page);
  await placeOf(page, "Working");
  await page.emulateMedia({ reducedMotion: "no-preference" });
  await keepsDrawing();

  const [day] = await pixels(page, [-12, 0, 1, 1]);
  await page.emulateMedia({ colorScheme: "dark" });
  await untilPixels(page, [-12, 0, 1, 1], ([night]) => night < day / 2);
  await page.getByRole("link", { name: "Fleet" }).click();
  await comesToRest(page);
  await finish();
});
