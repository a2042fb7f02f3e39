// The town's state: its plan, and whatever moves in it. Nothing here reaches the node, so no play can change the fleet.

import { bedoName } from "../views/names.js";
import { DESK, distance, gate, layOut } from "./plan.js";
import { Riders } from "./riders.js";
import { Visitor, parkedCars } from "./visitor.js";
/** @import { Machine } from "../types.js" */
/** @import { Desk, Point } from "./plan.js" */
/** @import { Rider } from "./riders.js" */
/** @import { Car } from "./visitor.js" */

/** @typedef {{ from: Point, to: Desk, seconds: number }} Ball */

/** How near the visitor must be to use something, and to throw at it. */
const REACH = 95;
const RANGE = 480;
/** How many seconds a ball flies, and how many it then bounces. */
const FLIGHT = 0.5;
const BOUNCE = 0.9;

/** @template {Point} T @param {T[]} things @param {Point} point @param {number} limit */
function nearest(things, point, limit) {
  const near = things.filter((thing) => distance(thing, point) < limit);
  return near.sort((a, b) => distance(a, point) - distance(b, point)).at(0);
}

/** Where the visitor stands to talk to a Bedo. @param {Desk} desk @returns {Point} */
const beside = ({ x, y, scale }) => ({ x: x - 72 * scale, y: y + 3 * scale });

/** @param {Ball} ball */
export function ballPlace({ from, to, seconds }) {
  const target = { x: to.x - 30 * to.scale, y: to.y };
  const share = seconds < FLIGHT ? seconds / FLIGHT : 1 - ((seconds - FLIGHT) * 70) / Math.max(distance(from, to), 70);
  const fall = (seconds - FLIGHT) / BOUNCE;
  const arc =
    fall < 0 ? 30 + share * 25 + Math.sin(share * Math.PI) * 50 : Math.abs(Math.cos(fall * 8)) * 55 * (1 - fall);
  return { x: from.x + (target.x - from.x) * share, y: from.y + (target.y - from.y) * share, height: arc };
}

export class Town {
  visitor = new Visitor();
  cars = parkedCars();
  handoffs = new Riders();
  /** @type {Rider[]} */
  riders = [];
  /** @type {Ball[]} */
  balls = [];
  /** The handle of the Bedo whose card is open. */
  opened = "";
  /** What has just happened, in words. */
  news = "";
  /** How many pixels one unit of the plan takes. It is kept here, since the town outlasts its canvas. */
  zoom = innerWidth < 600 ? 0.7 : 1;
  /** The machine that the address last named. */
  #addressed = "";
  #throws = 0;

  /** @param {Machine[]} machines @param {() => void} changed Called when the words round the canvas are outdated. */
  constructor(machines, changed) {
    this.plan = layOut(machines);
    this.changed = changed;
  }

  /** The desk or the car that E would use. */
  get near() {
    const things = /** @type {(Desk | Car)[]} */ ([...this.plan.desks, ...this.cars]);
    const visited = this.plan.desks.find((desk) => distance(beside(desk), this.visitor) < 2);
    return this.visitor.car ?? visited ?? nearest(things, this.visitor, REACH);
  }

  /** The desk that a ball would be thrown at. */
  get target() {
    const { near } = this;
    return near && "bedo" in near ? near : nearest(this.plan.desks, this.visitor, RANGE);
  }

  /** @param {string} name A machine's. */
  goTo(name) {
    const lot = this.plan.lots.find(({ machine }) => machine.name === name);
    if (lot) this.visitor.place({ x: gate(lot).x, y: lot.office.y + lot.office.height + 56 });
  }

  /** Follows the address only when it changes, so that Back finds the visitor in place. @param {string} name */
  follow(name) {
    if (name !== this.#addressed) this.goTo(name);
    this.#addressed = name;
  }

  /** @param {string} handle */
  visit(handle) {
    const desk = this.plan.desks.find(({ bedo }) => bedo.handle === handle);
    if (desk) this.visitor.place(beside(desk));
  }

  /** Opens a Bedo's card, or gets into a car or out of it. */
  use(thing = this.near) {
    if (!thing) return;
    if ("bedo" in thing) this.opened = thing.bedo.handle;
    else if (this.visitor.car) this.visitor.leaveCar();
    else this.visitor.car = thing;
    this.changed();
  }

  /** Sends the visitor to a point. If a Bedo or a car is there, it then uses that. @param {Point} point */
  tap(point) {
    const { visitor } = this;
    const car = nearest(this.cars, point, 36);
    const desk = this.plan.desks.find(({ x, y, scale }) => {
      return Math.abs(point.x - x) < (DESK.width / 2) * scale && Math.abs(point.y - y + 12 * scale) < 73 * scale;
    });
    const thing = visitor.car ? car === visitor.car && car : (car ?? desk);
    if (!thing) visitor.goal = point;
    else if (thing === this.near) this.use(thing);
    else
      visitor.goal = { ...("bedo" in thing ? beside(thing) : { x: thing.x, y: thing.y }), then: () => this.use(thing) };
  }

  throwBall() {
    const { target, visitor } = this;
    if (!target) return;
    this.balls.push({ from: { x: visitor.x, y: visitor.y }, to: target, seconds: 0 });
    this.news = `Ball ${++this.#throws} bounces off ${bedoName(target.bedo)}. Nothing happens.`;
    this.changed();
  }

  /**
   * Returns whether the visitor or a ball is still on the move.
   * @param {number} seconds
   * @param {Point | undefined} steering
   * @param {boolean} reducesMotion Then only the visitor moves, and a tap puts it there at once.
   */
  step(seconds, steering, reducesMotion) {
    const { visitor, near, target } = this;
    const { goal, car } = visitor;
    if (reducesMotion && goal && !car) Object.assign(visitor, { x: goal.x, y: goal.y });
    const isGoing = visitor.step(this.plan, steering, seconds);
    this.riders = this.handoffs.at(this.plan, reducesMotion ? Infinity : Date.now());
    for (const ball of this.balls) ball.seconds += seconds;
    this.balls = this.balls.filter((ball) => !reducesMotion && ball.seconds < FLIGHT + BOUNCE);
    if (near !== this.near || target !== this.target) {
      this.news = "";
      this.changed();
    }
    return isGoing || this.balls.length > 0;
  }
}
