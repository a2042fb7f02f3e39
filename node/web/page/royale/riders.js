// A rider for each handoff. It sets out once the other machine has answered, and stays there until the work ends.

import { hasEnded } from "../views/task-card.js";
import { distance, route } from "./plan.js";
/** @import { Task } from "../types.js" */
/** @import { Plan, Point } from "./plan.js" */

/** @typedef {Point & { task: Task, facing: number, isRiding: boolean }} Rider */

const SPEED = 230;
/** In a large town a rider hurries, so that no ride lasts more seconds than this. */
const LONGEST_RIDE = 12;

/** @param {Task} task */
const hasArrived = ({ history, machine }) => history.some((step) => step.machine === machine);

/** @param {Point[]} corners @param {number} seconds How long it has been riding. */
function along(corners, seconds) {
  const lengths = corners.slice(1).map((corner, at) => distance(corners[at], corner));
  let left = seconds * Math.max(SPEED, lengths.reduce((sum, length) => sum + length, 0) / LONGEST_RIDE);
  for (const [at, length] of lengths.entries()) {
    const [from, to, share] = [corners[at], corners[at + 1], left / length];
    const facing = Math.sign(to.x - from.x || corners[corners.length - 1].x - from.x) || 1;
    if (share < 1) return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share, facing };
    left -= length;
  }
}

export class Riders {
  /** @type {Map<string, { task: Task, seconds: number }>} */
  #rides = new Map();
  /** The handoffs that have had their ride, since a task that has ended can be reported again. @type {Set<string>} */
  #over = new Set();

  /** Takes a task as the node last described it. @param {Task} task */
  hear(task) {
    if (task.kind !== "handoff" || this.#over.has(task.id)) return;
    this.#rides.set(task.id, { task, seconds: this.#rides.get(task.id)?.seconds ?? 0 });
  }

  /** Takes all tasks that are under way. The others' end may have been missed. @param {Task[]} open */
  hearAll(open) {
    for (const ride of this.#rides.values()) ride.task = { ...ride.task, state: "completed" };
    for (const task of open) this.hear(task);
  }

  /** Moves them on, and says where they are. @param {Plan} plan @param {number} seconds @returns {Rider[]} */
  step({ lots }, seconds) {
    const riders = [];
    for (const [id, ride] of this.#rides) {
      const { task } = ride;
      const lotOf = (/** @type {string | null} */ name) => lots.find(({ machine }) => machine.name === name);
      const from = lotOf(task.origin);
      const to = hasArrived(task) ? lotOf(task.machine) : from;
      if (!from || !to) continue;
      if (to !== from) ride.seconds += seconds;
      const corners = route(from, to);
      const onTheWay = along(corners, ride.seconds);
      if (onTheWay) riders.push({ ...onTheWay, task, isRiding: true });
      else if (!hasEnded(task.state)) riders.push({ ...corners[corners.length - 1], facing: 1, task, isRiding: false });
      else if (this.#rides.delete(id) && hasArrived(task)) this.#over.add(id);
    }
    return riders;
  }
}
