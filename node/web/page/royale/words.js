// What the town says of Bedos and handoffs, alike on its signs and in its list.

/** @import { Bedo, Task } from "../types.js" */

/** @typedef {"offline" | "waiting" | "working" | "idle"} State */

/** What a machine last said of a Bedo counts only while it is online. @param {Bedo} bedo @returns {State} */
export function stateOf({ online, waiting, working }) {
  if (!online) return "offline";
  if (waiting) return "waiting";
  return working ? "working" : "idle";
}

/** A status line can outlast the work that it speaks of, so it stands alone only during a turn. @param {Bedo} bedo */
export function doing(bedo) {
  const { status } = bedo;
  const idle = status ? `Idle · ${status}` : "Idle";
  const words = { offline: "Its machine is offline", waiting: "Waiting on a card", working: status || "Working", idle };
  return words[stateOf(bedo)];
}

/** @param {Task} task */
export const journey = ({ origin, bedo, machine }) => `${origin} → ${bedo ?? machine ?? "any match"}`;
