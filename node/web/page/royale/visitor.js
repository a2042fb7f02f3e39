// The visitor, on foot or in a car. Lengths are those of the plan, and times are seconds.

import { RAMP, TRACK, WALL, clamp, contains, distance, grown, isOnTrack, within } from "./plan.js";
/** @import { Box, Plan, Point } from "./plan.js" */

/** @typedef {Point & { tone: string, angle: number, speed: number, height: number, rise: number }} Car */

const WALKING = 330;
const CAR = { onTrack: 820, offTrack: 380, pickUp: 1.8, braking: 4, turning: 3.6, jump: 0.42 };
const GRAVITY = 1100;

/** The cars, in their places behind the starting line. @returns {Car[]} */
export const parkedCars = () =>
  ["red", "blue", "green"].map((tone, at) => {
    const place = { x: 270 - at * 75, y: -TRACK.distance + (at % 2 ? -28 : 28) };
    return { ...place, tone, angle: 0, speed: 0, height: 0, rise: 0 };
  });

/**
 * Moves a thing, which slides along whatever is in its way, and says whether anything was. One that is
 * inside an obstacle already, as when an office has grown, can leave it.
 * @param {Point} thing
 * @param {Point} by
 * @param {Box[]} obstacles
 * @param {Box} limits
 */
function slide(thing, by, obstacles, limits) {
  const isFree = (/** @type {Point} */ point) =>
    contains(limits, point) && !obstacles.some((box) => contains(box, point) && !contains(box, thing));
  Object.assign(thing, within(limits, thing));
  const goesAcross = isFree({ x: thing.x + by.x, y: thing.y });
  if (goesAcross) thing.x += by.x;
  const goesDown = isFree({ x: thing.x, y: thing.y + by.y });
  if (goesDown) thing.y += by.y;
  return !goesAcross || !goesDown;
}

export class Visitor {
  x = 0;
  y = 0;
  /** 1 to the right, and -1 to the left. */
  facing = 1;
  /** How far it has walked since it last stood still. */
  walked = 0;
  /** @type {Car | undefined} */
  car;
  /** Where a tap has sent it, and what it does there. @type {(Point & { then?: () => void }) | undefined} */
  goal;

  /** @param {Point} point */
  place({ x, y }) {
    this.leaveCar();
    Object.assign(this, { x, y, goal: undefined });
  }

  leaveCar() {
    if (!this.car) return;
    Object.assign(this.car, { speed: 0, height: 0, rise: 0 });
    this.car = undefined;
    this.y += 40;
  }

  /**
   * Returns whether it is still on the move.
   * @param {Plan} plan
   * @param {Point | undefined} steering The direction in which the keys or a drag point.
   * @param {number} seconds
   */
  step(plan, steering, seconds) {
    if (steering) this.goal = undefined;
    const goal = this.goal && within(plan.limits, this.goal);
    const heading = goal ? { x: goal.x - this.x, y: goal.y - this.y } : steering;
    const angle = heading && Math.atan2(heading.y, heading.x);
    if (this.car) this.#drive(this.car, plan, angle, seconds);
    else if (angle === undefined) this.walked = 0;
    else this.#walk(plan, angle, Math.min(WALKING * seconds, goal ? distance(this, goal) : Infinity));
    if (goal && distance(this, goal) < (this.car ? 110 : 1)) this.#arrive();
    return Boolean(heading || this.car?.speed || this.car?.height);
  }

  #arrive() {
    const then = this.goal?.then;
    this.goal = undefined;
    then?.();
  }

  /** @param {Plan} plan @param {number} angle @param {number} length */
  #walk({ lots, limits }, angle, length) {
    const by = { x: Math.cos(angle) * length, y: Math.sin(angle) * length };
    // On the way to a tap it passes behind walls, so that no search for a path is needed.
    const walls = this.goal ? [] : lots.map(({ office }) => ({ ...office, height: WALL }));
    slide(this, by, walls, limits);
    if (Math.abs(by.x) > 0.1) this.facing = Math.sign(by.x);
    this.walked += length;
  }

  /**
   * A car turns towards the way that it is pointed.
   * @param {Car} car @param {Plan} plan @param {number | undefined} angle @param {number} seconds
   */
  #drive(car, plan, angle, seconds) {
    if (car.height === 0) {
      const top = isOnTrack(plan, car) ? CAR.onTrack : CAR.offTrack;
      const turn = Math.atan2(Math.sin((angle ?? car.angle) - car.angle), Math.cos((angle ?? car.angle) - car.angle));
      car.angle += clamp(turn, -CAR.turning * seconds, CAR.turning * seconds);
      if (angle !== undefined) car.speed += (top - car.speed) * CAR.pickUp * seconds;
      else car.speed = car.speed < 8 ? 0 : car.speed * (1 - CAR.braking * seconds);
      const takesOff = car.speed > CAR.offTrack && plan.ramps.some((ramp) => distance(ramp, car) < RAMP * 0.6);
      car.rise = takesOff ? car.speed * CAR.jump : 0;
    }
    car.height = Math.max(0, car.height + car.rise * seconds);
    car.rise -= GRAVITY * seconds;
    const by = { x: Math.cos(car.angle) * car.speed * seconds, y: Math.sin(car.angle) * car.speed * seconds };
    const offices = plan.lots.map(({ office }) => grown(office, 20));
    if (slide(car, by, offices, plan.limits)) {
      car.speed *= 1 - CAR.braking * seconds;
      this.goal = undefined;
    }
    this.x = car.x;
    this.y = car.y;
  }
}
