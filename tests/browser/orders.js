// Lines for the scripted agent of `tests/src/agent.rs`, with which it reports what a real one does.

/** A PNG of one pixel. */
export const DOT = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

/** @param {object} fields */
const update = (fields) => `update ${JSON.stringify(fields)}`;
/** @param {object} fields */
const toolCall = (fields) => update({ sessionUpdate: "tool_call", toolCallId: crypto.randomUUID(), ...fields });

/** A command that has started. @param {string} line */
export const started = (line) =>
  toolCall({ title: line, kind: "execute", status: "in_progress", rawInput: { command: line } });

/** A command that has ended. @param {string} line @param {number} exit_code @param {string} output */
export const command = (line, exit_code, output) =>
  toolCall({
    title: line,
    kind: "execute",
    status: "completed",
    rawInput: { command: line },
    rawOutput: { exit_code, output },
  });

/** @param {string} path @param {string} oldText @param {string} newText */
export const editCall = (path, oldText, newText) => ({
  title: "Edit",
  kind: "edit",
  content: [{ type: "diff", path, oldText, newText }],
});

/** @param {string} path @param {string} oldText @param {string} newText */
export const edit = (path, oldText, newText) => toolCall({ ...editCall(path, oldText, newText), status: "completed" });

/** @param {Record<string, string>} statuses By the entry's text. */
export function plan(statuses) {
  const entries = Object.entries(statuses).map(([content, status]) => ({ content, status, priority: "medium" }));
  return update({ sessionUpdate: "plan", entries });
}

/** @param {number} used @param {number} size @param {number} amount */
export const usage = (used, size, amount) =>
  update({ sessionUpdate: "usage_update", used, size, cost: { amount, currency: "USD" } });

/** @param {object[]} questions */
export const question = (questions) => `tool bedos_question ${JSON.stringify({ questions })}`;

/** @param {string} name @param {string} why */
export const secret = (name, why) => `tool bedos_secret ${JSON.stringify({ name, why })}`;
