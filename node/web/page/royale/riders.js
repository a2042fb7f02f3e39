// A rider for each handoff. It sets out when the other machine answers, and stays there until the work ends.
// Its place follows from the task and the clock, so a town that was out of sight has no rides to catch up on.

import { hasEnded } from "../views/task-card.js";
import { distance, gate, route } from "./plan.js";
import { journey } from "./words.js";
/** @import { Task } from "../types.js" */
/** @import { Lot, Plan, Point } from "./plan.js" */

/** @typedef {Point & { label: string, facing: number, isRiding: boolean }} Rider */

const SPEED = 230;
/** In a large town a rider hurries, so that no ride lasts more seconds than this. */
const LONGEST_RIDE = 12;
/** How many riders are drawn at one gate. */
const LONGEST_QUEUE = 5;

/** Where a rider is, unless it has arrived. @param {Point[]} corners @param {number} seconds Since it set out. */
function along(corners, seconds) {
  const lengths = corners.slice(1).map((corner, at) => distance(corners[at], corner));
  let left = seconds * Math.max(SPEED, lengths.reduce((sum, length) => sum + length, 0) / LONGEST_RIDE);
  for (const [at, length] of lengths.entries()) {
    const [from, to] = corners.slice(at);
    const share = left / length;
    const facing = Math.sign(to.x - from.x || corners[corners.length - 1].x - from.x) || 1;
    if (share < 1) return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share, facing };
    left -= length;
  }
}

/** The riders that stand at a lot's gate, under one label. @param {[Lot, Task[]]} queue @returns {Rider[]} */
function lineUp([lot, tasks]) {
  const { x, y } = gate(lot);
  const label = tasks.length === 1 ? journey(tasks[0]) : `${tasks.length} handoffs`;
  const rider = (/** @type {Task} */ _, /** @type {number} */ at) => {
    return { x: x + 50 + at * 48, y, label: at === 0 ? label : "", facing: -1, isRiding: false };
  };
  return tasks.slice(0, LONGEST_QUEUE).map(rider);
}

export class Riders {
  /** The handoffs that are under way. @type {Task[]} */
  open = [];
  /** Those that have just ended, whose riders may still be on the road. @type {Map<string, Task>} */
  #ended = new Map();

  /** @param {Task} task */
  hear(task) {
    if (task.kind !== "handoff" || !hasEnded(task.state)) return;
    this.#ended.set(task.id, task);
    setTimeout(() => this.#ended.delete(task.id), LONGEST_RIDE * 1000);
  }

  /** @param {Plan} plan @param {number} now In milliseconds. At infinity, all have arrived. @returns {Rider[]} */
  at({ lots }, now) {
    const lotOf = (/** @type {string | null} */ name) => lots.find(({ machine }) => machine.name === name);
    const riding = [];
    /** @type {Map<Lot, Task[]>} */
    const queues = new Map();
    for (const task of [...this.open.filter(({ id }) => !this.#ended.has(id)), ...this.#ended.values()]) {
      const answer = task.history.find(({ machine }) => machine === task.machine);
      const from = lotOf(task.origin);
      const to = answer ? lotOf(task.machine) : from;
      if (!from || !to) continue;
      const place = answer && along(route(from, to), Math.max(now - Number(new Date(answer.at)), 0) / 1000);
      if (place) riding.push({ ...place, label: journey(task), isRiding: true });
      else if (!hasEnded(task.state)) queues.set(to, [...(queues.get(to) ?? []), task]);
    }
    return [...[...queues].flatMap(lineUp), ...riding];
  }
}
