// An ACP agent that asks permission for any tool call, where the scripted one asks only for commands.
// Each line `ask JSON` of the latest message is a call. It says whether the call was allowed.

import { createInterface } from "node:readline";

const lines = createInterface(process.stdin)[Symbol.asyncIterator]();
const sessionId = "only";

/** @param {object} message */
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
/** @param {object} update */
const tell = (update) => send({ method: "session/update", params: { sessionId, update } });

async function receive() {
  const { value, done } = await lines.next();
  return done ? process.exit() : JSON.parse(value);
}

/** @param {object} call */
async function ask(call) {
  const toolCallId = crypto.randomUUID();
  const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind }));
  tell({ sessionUpdate: "tool_call", toolCallId, ...call });
  send({
    id: toolCallId,
    method: "session/request_permission",
    params: { sessionId, toolCall: { toolCallId }, options },
  });
  let answer;
  while (answer?.id !== toolCallId) answer = await receive();
  const isAllowed = answer.result.outcome.optionId === "allow_once";
  tell({ sessionUpdate: "tool_call_update", toolCallId, status: isAllowed ? "completed" : "failed" });
  tell({
    sessionUpdate: "agent_message_chunk",
    content: { type: "text", text: isAllowed ? "allowed\n" : "refused\n" },
  });
}

/** @type {Record<string, object>} */
const RESULTS = {
  initialize: { protocolVersion: 1 },
  "session/new": { sessionId },
  "session/prompt": { stopReason: "end_turn" },
};

for (;;) {
  const { id, method, params } = await receive();
  if (method === "session/prompt") {
    const prompt = params.prompt[0].text;
    for (const [, call] of prompt.slice(prompt.lastIndexOf("<message ")).matchAll(/^ask (.*)/gm))
      await ask(JSON.parse(call));
  }
  if (id !== undefined) send({ id, result: RESULTS[method] ?? {} });
}
