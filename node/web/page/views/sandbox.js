// Sandboxes: the field that demands one, and the words for what was demanded or given.

import { h } from "../lib/dom.js";
import { field, note, said, select } from "../lib/parts.js";
import { to } from "../lib/router.js";
/** @import { Props } from "../lib/dom.js" */
/** @import { SandboxLevel, Task } from "../types.js" */

/** The demands that any work can meet, the weakest first. */
export const LEVELS = [
  ["guarded", "Guarded: cannot see the node's key, store or secrets"],
  ["confined", "Confined: also writes only to its workspace"],
];
/** A harness needs the network to reach its model, so this is only for commands and plain programs. */
export const OFFLINE = ["offline", "Confined, with no network: not for a harness"];
export const NO_DEMAND = "No demand: the machine's settings decide";

/**
 * @param {string[][]} options
 * @param {string} help
 * @param {Props} [props]
 */
export const sandboxField = (options, help, props) =>
  field("Sandbox", select({ name: "sandbox", ...props }, options), help);

/**
 * The field's value as the arguments of a grant or a handoff.
 * @param {string} choice
 * @returns {{ sandbox?: SandboxLevel, no_network?: boolean }}
 */
export function sandboxTerms(choice) {
  if (choice === "offline") return { sandbox: "confined", no_network: true };
  return choice ? { sandbox: /** @type {SandboxLevel} */ (choice) } : {};
}

/** Null if there is no level to tell. @param {{ sandbox?: SandboxLevel | null, no_network?: boolean }} holder */
export function sandboxWords({ sandbox, no_network }) {
  if (!sandbox) return null;
  if (sandbox === "none") return "no sandbox";
  return `sandbox: ${sandbox}${no_network ? ", no network" : ""}`;
}

/** The warning of a task that would have been guarded, had its machine been able to. @param {Task} task */
export const unguardedWarning = (task) => task.warnings.find((warning) => warning.includes("was not guarded"));

/** For a turn in a thread. A handoff has a card there, which shows the warning. @param {Task | undefined} task */
export function unguardedNote(task) {
  const warning = task && task.kind !== "handoff" && unguardedWarning(task);
  return warning && note([h("a", { href: to.task(task.id) }, `The latest turn of ${task.bedo}`), ": ", said(warning)]);
}

/** @param {Task} task */
export const unguardedBadge = (task) => unguardedWarning(task) && h("span.badge.wait", null, "not guarded");
