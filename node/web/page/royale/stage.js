// The canvas and its camera. It draws only while something moves, and never while it cannot be seen.

import { connection } from "../lib/live.js";
import { Controls } from "./controls.js";
import { drawBall, drawBedo, drawCar, drawFarSign, drawRider, drawSign, drawVisitor } from "./figures.js";
import { Pen } from "./pen.js";
import { clamp, contains, distance, grown, overlap } from "./plan.js";
import { drawGround, drawLot, drawPark } from "./scenery.js";
import { ballPlace } from "./town.js";
import { stateOf } from "./words.js";
/** @import { Box, Point } from "./plan.js" */
/** @import { Town } from "./town.js" */

const ZOOM = { least: 0.35, most: 2.5 };
/** Below this size, the words on a sign could not be read. */
const SMALLEST_SIGN = 0.55;
/** After a slow frame, things move no further than this many seconds would take them. */
const LONGEST_STEP = 0.05;
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

export class Stage {
  /** The point at the centre of the canvas. @type {Point | undefined} */
  #camera;
  #frame = 0;
  #lastFrameAt = 0;
  #isInSight = true;
  #size = { width: 0, height: 0 };
  #listening = new AbortController();
  #observers;

  /** @param {HTMLCanvasElement} canvas @param {Town} town */
  constructor(canvas, town) {
    const { signal } = this.#listening;
    this.town = town;
    this.pen = new Pen(canvas);
    this.controls = new Controls(canvas, this);
    this.#observers = [
      new IntersectionObserver((entries) => {
        this.#isInSight = entries[entries.length - 1].isIntersecting;
        this.wake();
      }),
      new ResizeObserver(([{ contentRect }]) => {
        this.#size = { width: contentRect.width, height: contentRect.height };
        this.wake();
      }),
    ];
    for (const observer of this.#observers) observer.observe(canvas);
    document.addEventListener("visibilitychange", this.wake, { signal });
    reducedMotion.addEventListener("change", this.wake, { signal });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.recolour(), { signal });
    this.recolour();
  }

  dispose() {
    cancelAnimationFrame(this.#frame);
    this.#listening.abort();
    for (const observer of this.#observers) observer.disconnect();
  }

  recolour() {
    this.pen.readColours();
    this.wake();
  }

  /** @param {number} factor */
  zoomBy(factor) {
    this.town.zoom = clamp(this.town.zoom * factor, ZOOM.least, ZOOM.most);
    this.wake();
  }

  /** The part of the town that the canvas shows. @returns {Box} */
  get #sight() {
    const { x, y } = this.#camera ?? this.town.visitor;
    const [width, height] = [this.#size.width / this.town.zoom, this.#size.height / this.town.zoom];
    return { x: x - width / 2, y: y - height / 2, width, height };
  }

  /** The point of the town under a point of the canvas. @param {Point} point @returns {Point} */
  toTown({ x, y }) {
    return { x: this.#sight.x + x / this.town.zoom, y: this.#sight.y + y / this.town.zoom };
  }

  /** Draws the next frame, and goes on for as long as anything moves. */
  wake = () => {
    this.#frame ||= requestAnimationFrame(this.#run);
  };

  #run = (/** @type {number} */ now) => {
    const seconds = Math.min((now - this.#lastFrameAt) / 1000, LONGEST_STEP);
    this.#frame = 0;
    this.#lastFrameAt = now;
    if (document.hidden || !this.#isInSight || !this.#size.width) return;
    const isMoving = this.town.step(seconds, this.controls.steer(), reducedMotion.matches);
    const isPanning = this.#follow(seconds);
    // Without a connection the page does not know who still works, so nobody pedals.
    const animates = !reducedMotion.matches && !connection.trouble;
    const showsWork = this.#draw(animates ? now / 1000 : 0);
    const hasRides = this.town.riders.some(({ isRiding }) => isRiding);
    if (isMoving || isPanning || hasRides || (animates && showsWork)) this.wake();
  };

  /** Moves the camera towards the visitor, and says whether it has further to go. @param {number} seconds */
  #follow(seconds) {
    const { visitor, plan } = this.town;
    const { limits } = plan;
    const { width, height } = this.#sight;
    const centred = (/** @type {number} */ at, /** @type {number} */ start, /** @type {number} */ length, seen = 0) =>
      seen > length ? start + length / 2 : clamp(at, start + seen / 2, start + length - seen / 2);
    const x = centred(visitor.x, limits.x, limits.width, width);
    const y = centred(visitor.y - Math.min(100, height / 5), limits.y, limits.height, height);
    const from = this.#camera ?? { x, y };
    const isThere = reducedMotion.matches || distance(from, { x, y }) < 0.5;
    const share = isThere ? 1 : 1 - Math.exp(-7 * seconds);
    this.#camera = { x: from.x + (x - from.x) * share, y: from.y + (y - from.y) * share };
    return !isThere;
  }

  /** Returns whether it drew a Bedo that works or waits. @param {number} time In seconds. */
  #draw(time) {
    const { pen, town } = this;
    const { context } = pen;
    const { plan, visitor, near } = town;
    const sight = this.#sight;
    const [width, height] = [this.#size.width, this.#size.height].map((it) => Math.round(it * devicePixelRatio));
    if (context.canvas.width !== width || context.canvas.height !== height)
      Object.assign(context.canvas, { width, height });
    const scale = this.town.zoom * devicePixelRatio;
    context.setTransform(scale, 0, 0, scale, -sight.x * scale, -sight.y * scale);
    drawGround(pen, plan, grown(sight, 2));
    for (const park of plan.parks) if (overlap(park, sight)) drawPark(pen, park);
    for (const lot of plan.lots) if (overlap(lot, sight)) drawLot(pen, lot);

    const margin = grown(sight, 100);
    const desks = plan.desks.filter((desk) => contains(margin, desk));
    for (const { x, y, bedo, scale } of desks) {
      pen.at(x, y, () => {
        context.scale(scale, scale);
        drawBedo(pen, bedo, time);
        if (scale * this.town.zoom >= SMALLEST_SIGN) drawSign(pen, bedo, false);
        else drawFarSign(pen, bedo);
      });
    }
    if (near && "bedo" in near && town.zoom >= SMALLEST_SIGN)
      pen.at(near.x, near.y, () => drawSign(pen, near.bedo, true));
    for (const car of town.cars) pen.at(car.x, car.y, () => drawCar(pen, car, car === visitor.car));
    for (const rider of town.riders) pen.at(rider.x, rider.y, () => drawRider(pen, rider, time));
    if (!visitor.car) pen.at(visitor.x, visitor.y, () => drawVisitor(pen, visitor));
    for (const { x, y, height } of town.balls.map(ballPlace)) pen.at(x, y, () => drawBall(pen, height));
    return desks.some(({ bedo }) => ["working", "waiting"].includes(stateOf(bedo)));
  }
}
