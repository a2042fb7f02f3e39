// What the town says of Bedos and handoffs, alike on its signs and in its list.

/** @import { Bedo, Task } from "../types.js" */

/** @typedef {"offline" | "waiting" | "working" | "idle"} State */

/** @param {Bedo} bedo */
export const nameOf = ({ name, id }) => name || id;

/** What a machine last said of a Bedo counts only while it is online. @param {Bedo} bedo @returns {State} */
export function stateOf({ online, waiting, working }) {
  if (!online) return "offline";
  if (waiting) return "waiting";
  return working ? "working" : "idle";
}

/** Its status line, unless there is none or something holds it up. @param {Bedo} bedo */
export function doing(bedo) {
  const words = { offline: "Its machine is offline", waiting: "Waiting on a card", working: "Working", idle: "Idle" };
  const state = stateOf(bedo);
  return bedo.status && (state === "working" || state === "idle") ? bedo.status : words[state];
}

/** @param {Task} task */
export const errand = ({ origin, bedo, machine }) => `${origin} → ${bedo ?? machine ?? "any match"}`;
