// Whatever lives or moves in the town. Each is drawn round the origin, which is on the ground below it.

import { toneOf } from "../lib/parts.js";
import { bedoName } from "../views/names.js";
import { doing, stateOf } from "./words.js";
/** @import { Bedo } from "../types.js" */
/** @import { Pen } from "./pen.js" */
/** @import { Rider } from "./riders.js" */
/** @import { Car, Visitor } from "./visitor.js" */
/** @import { State } from "./words.js" */

const WHEELS = new Path2D(
  "M-26 -12m-11 0a11 11 0 1 0 22 0a11 11 0 1 0-22 0M10 -12m-11 0a11 11 0 1 0 22 0a11 11 0 1 0-22 0",
);
const FRAME = new Path2D("M-26 -12l9 -17h20l-13 17zM10 -12l-9 -25h6M-10 -12l-8 -20m-4 0h9");
const SHEET = new Path2D("M-29 -30v-27a15 15 0 0 1 30 0v27l-5 -5l-5 5l-5 -5l-5 5l-5 -5z");

/** @param {Pen} pen @param {number} turn The angle of the pedals. */
function bicycle(pen, turn) {
  const [across, down] = [Math.cos(turn * 1.5) * 10, Math.sin(turn * 1.5) * 10];
  for (const x of [-26, 10]) pen.line(pen.inks.edge, 1.2, [x - across, -12 - down], [x + across, -12 + down]);
  pen.stroke(pen.inks.ink, 2, WHEELS);
  pen.stroke(pen.inks.soft, 2.2, FRAME);
}

/**
 * A Bedo on its bike, facing right.
 * @param {Pen} pen
 * @param {string} coat
 * @param {State} state
 * @param {number} time In seconds.
 */
function cyclist(pen, coat, state, time) {
  const { inks } = pen;
  const turn = state === "working" ? time * 9 + 0.6 : 0.6;
  const lean = state === "working" ? 8 + Math.sin(turn * 2) * 0.7 : 1;
  const leg = (/** @type {string} */ colour, /** @type {number} */ angle) => {
    const [x, y] = [-10 + Math.cos(angle) * 6, -12 + Math.sin(angle) * 6];
    pen.line(colour, 4.5, [-17, -35], [(x - 17) / 2 + 9, (y - 35) / 2 - 4], [x, y], [x + 3, y]);
  };
  leg(inks.soft, turn + Math.PI);
  bicycle(pen, turn);
  leg(inks.ink, turn);
  pen.line(coat, 15, [-17, -39], [-17 + lean, -49]);
  pen.at(-16 + lean * 1.5, -66 + lean / 3, () => {
    pen.line(inks.ink, 1.5, [-2, -9], [-3, -15]);
    pen.disc(state === "idle" ? inks.soft : inks.signal, -3, -16, 2.6);
    pen.rect(coat, -12, -10, 24, 20, 8);
    pen.rect(inks["on-signal"], -5, -5.5, 15, 11, 5);
    for (const x of [0, 5.5]) pen.disc(inks.paint, x, 0, 1.5, state === "idle" ? 0.8 : 2.2);
  });
  if (state !== "waiting") return pen.line(inks.ink, 3.5, [-15 + lean, -49], [-6 + lean / 2, -41], [5, -38]);
  const wave = Math.sin(time * 5) * 3;
  pen.line(inks.ink, 3.5, [-13, -49], [2, -56], [6 + wave, -74]);
  pen.disc(inks.signal, 6 + wave, -77, 5.5);
}

/** @param {Pen} pen @param {Bedo} bedo @param {number} time */
export function drawBedo(pen, bedo, time) {
  const { inks, context } = pen;
  const state = stateOf(bedo);
  const coat = pen.tones[toneOf(bedo.handle, bedo.colour)];
  pen.disc(inks.shade, 0, 0, 60, 5);
  pen.line(inks.soft, 3, [17, 0], [17, -31], [49, -31], [49, 0]);
  pen.rect(inks.wood, 10, -35, 46, 6, 2);
  pen.rect(inks.soft, 32, -41, 5, 6);
  pen.rect(inks.wall, 19, -63, 31, 23, 3);
  if (state === "working" || state === "waiting") {
    const colour = state === "working" ? inks.lit : inks.signal;
    const typed = state === "working" ? Math.floor(time * 4) : 0;
    for (const row of [0, 1, 2]) pen.rect(colour, 23, -58 + row * 5, 8 + (((typed + row) * 7) % 16), 2.2);
  }
  pen.at(-16, 0, () => {
    if (state !== "offline") return cyclist(pen, coat, state, time);
    context.globalAlpha = 0.36;
    bicycle(pen, 0.6);
    pen.fill(coat, SHEET);
    context.globalAlpha = 0.6;
    for (const x of [-15, -7]) pen.disc(inks.ink, x, -56, 1.8, 3);
  });
}

/** The sign in front of a desk. @param {Pen} pen @param {Bedo} bedo @param {boolean} isNear */
export function drawSign(pen, bedo, isNear) {
  const { inks } = pen;
  const state = stateOf(bedo);
  const rim = isNear ? 2 : 1;
  const colour = { offline: inks.soft, waiting: inks.wait, working: inks.link, idle: inks.ink }[state];
  pen.rect(isNear ? inks.link : inks.edge, -81 - rim, 9 - rim, 162 + 2 * rim, 52 + 2 * rim, 7 + rim);
  pen.rect(state === "waiting" ? inks["wait-wash"] : inks.panel, -81, 9, 162, 52, 7);
  const used = pen.text(inks.ink, bedoName(bedo), -74, 20, { room: bedo.loadout ? 100 : 148, size: 13, weight: 600 });
  pen.text(inks.soft, bedo.loadout ?? "", 74, 20.5, { room: 142 - used, size: 10.5, align: "right" });
  pen.text(colour, doing(bedo), -74, 36, { room: 148, size: 11.5 });
  pen.text(inks.soft, bedo.job, -74, 50.5, { room: 148, size: 11 });
}

/** From afar a sign has only the name, and is yellow while its Bedo waits. @param {Pen} pen @param {Bedo} bedo */
export function drawFarSign(pen, bedo) {
  const { inks } = pen;
  const isWaiting = stateOf(bedo) === "waiting";
  if (isWaiting) pen.rect(inks.signal, -81, 9, 162, 52, 7);
  const colour = isWaiting ? inks["on-signal"] : bedo.online ? inks.ink : inks.soft;
  pen.text(colour, bedoName(bedo), 0, 36, { room: 150, size: 27, weight: 600, align: "center" });
}

/** @param {Pen} pen @param {Rider} rider @param {number} time */
export function drawRider(pen, { label, facing, isRiding }, time) {
  const { inks, context } = pen;
  if (label) {
    pen.rect(inks.wall, -98, 7, 196, 19, 10);
    pen.text(inks.paint, label, 0, 17, { room: 184, size: 11, align: "center" });
  }
  context.scale(0.7 * facing, 0.7);
  context.translate(8, 0);
  pen.disc(inks.shade, -8, 0, 34, 5);
  pen.rect(inks.wood, -46, -42, 20, 17, 2);
  pen.rect(inks.paint, -38, -42, 4, 17);
  cyclist(pen, inks.signal, isRiding ? "working" : "idle", time * 1.5);
}

/** @param {Pen} pen @param {Visitor} visitor */
export function drawVisitor(pen, { facing, walked }) {
  const { inks } = pen;
  const stride = Math.sin(walked / 16) * 7;
  pen.disc(inks.shade, 0, 0, 15, 5);
  pen.context.scale(facing, 1);
  for (const side of [-1, 1]) pen.line(inks.ink, 5, [side * 3, -18], [side * (3.5 + stride), -2]);
  pen.rect(inks.link, -9, -37, 18, 22, [8, 8, 4, 4]);
  pen.line(inks.wood, 4, [-1, -30], [-1 - stride, -20]);
  pen.disc(inks.wood, 0, -45, 9);
  pen.disc(inks["on-signal"], 4.5, -44, 1.4);
  pen.rect(inks.signal, -9.5, -56, 19, 9, [9, 9, 0, 0]);
  pen.line(inks.signal, 3, [0, -48.5], [14, -48.5]);
}

/** @param {Pen} pen @param {Car} car @param {boolean} isDriven */
export function drawCar(pen, { tone, angle, height }, isDriven) {
  const { inks, context } = pen;
  pen.at(2, 4, () => {
    context.rotate(angle);
    pen.rect(inks.shade, -29, -16, 58, 32, 10);
  });
  context.translate(0, -height);
  context.rotate(angle);
  context.scale(1 + height / 220, 1 + height / 220);
  for (const x of [-23, 10]) pen.rect(inks["on-signal"], x, -17, 13, 34, 3);
  pen.rect(pen.tones[tone], -27, -12, 56, 24, [5, 13, 13, 5]);
  pen.rect(inks.paint, 6, -2.5, 22, 5);
  pen.rect(inks["on-signal"], -14, -8, 21, 16, [4, 8, 8, 4]);
  pen.rect(inks.paint, -30, -15, 6, 30, 2);
  if (isDriven) pen.disc(inks.signal, -5, 0, 6.5);
}

/** @param {Pen} pen @param {number} height */
export function drawBall(pen, height) {
  pen.disc(pen.inks.shade, 0, 0, 6, 2.5);
  pen.disc(pen.inks.ink, 0, -6 - height, 7.5);
  pen.disc(pen.inks.signal, 0, -6 - height, 6);
  pen.disc(pen.inks.paint, -2, -8 - height, 1.8);
}
