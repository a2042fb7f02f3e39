// Holds `bedo schema` to what real nodes read and write on their sockets.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { Ajv } from "ajv";
import formats from "ajv-formats";
import { Fleet } from "./harness.js";
import { command } from "./orders.js";
import { freePort } from "./servers.js";
/** @import { ValidateFunction } from "ajv" */
/** @import { Machine } from "./harness.js" */

const ajv = new Ajv({ allErrors: true, allowUnionTypes: true });
formats.default(ajv);
for (const format of ["uint", "uint8", "uint16", "uint32", "uint64"]) ajv.addFormat(format, true);

/** @type {Fleet} */
let fleet;
/** @type {Machine} */
let laptop;
/** @type {Machine} */
let gpu;
/** @type {{ operations: any[], error: object }} */
let api;

before(async () => {
  fleet = await Fleet.create();
  laptop = await fleet.add("laptop");
  gpu = await fleet.add("gpu");
  await fleet.meet();
  api = await laptop.ok("schema");
});

after(() => fleet.close());

/**
 * Forbids every field that a schema does not list, so that one which it leaves out is noticed.
 * @param {object} schema
 */
const closed = (schema) =>
  JSON.parse(JSON.stringify(schema), (_, part) =>
    part?.type === "object" && part.properties ? { additionalProperties: false, ...part } : part,
  );

/** @type {Map<object, ValidateFunction>} */
const validators = new Map();

/** @param {object} schema @param {unknown} value @param {string} what */
function assertFits(schema, value, what) {
  const validate = validators.get(schema) ?? ajv.compile(closed(schema));
  validators.set(schema, validate);
  assert.ok(validate(value), `${what}: ${ajv.errorsText(validate.errors)} in ${JSON.stringify(value)}`);
}

/** The lines of an answer. @param {Machine} machine @param {object} call */
async function* replies(machine, call) {
  const socket = connect({ path: join(machine.folder, "home/node.sock"), signal: AbortSignal.timeout(60_000) });
  socket.write(JSON.stringify(call) + "\n");
  try {
    for await (const line of createInterface(socket)) yield JSON.parse(line);
  } finally {
    socket.destroy();
  }
}

/** @param {Machine} machine @param {object} call */
async function lastReply(machine, call) {
  for await (const reply of replies(machine, call)) if (!("item" in reply)) return reply;
  assert.fail("the node gave no answer");
}

/**
 * Checks the arguments, the items and the output, and gives the output. The callers leave out most
 * optional fields, and this leaves out each required one in turn, which the node must refuse.
 * @param {Machine} machine
 * @param {string} op
 * @param {any} args
 * @param {{ as?: string, until?: (item: any) => boolean }} options
 * @returns {Promise<any>}
 */
async function call(machine, op, args = null, { as, until } = {}) {
  const schemas = api.operations.find(({ name }) => name === op);
  assertFits(schemas.args, args, `the arguments of ${op}`);
  for (const field of schemas.args.required ?? []) {
    const { error } = await lastReply(machine, { op, as, args: { ...args, [field]: undefined } });
    assertFits(api.error, error, `the error of ${op}`);
    assert.match(error.message, new RegExp(`missing field \`${field}\``));
  }
  for await (const reply of replies(machine, { op, as, args })) {
    assert.equal(reply.error, undefined, `${op}: ${JSON.stringify(reply.error)}`);
    if ("ok" in reply) {
      assertFits(schemas.output, reply.ok, `the output of ${op}`);
      return reply.ok;
    }
    assertFits(schemas.item, reply.item, `an item of ${op}`);
    if (until?.(reply.item)) return;
  }
  assert.fail(`${op} gave no answer`);
}

/** @param {Machine} machine @param {string} id */
const settled = async (machine, id, until_card = false) =>
  (await call(machine, "task.wait", { ids: [id], until_card })).tasks[0];

test("every schema is valid by itself", () => {
  assert.ok(api.operations.length > 80);
  for (const { args, output, item } of api.operations) {
    for (const schema of [args, output, item].filter(Boolean)) ajv.compile(schema);
  }
});

test("an answer that strays from its schema is noticed", async () => {
  const { output } = api.operations.find(({ name }) => name === "status");
  const status = await call(laptop, "status");
  for (const change of [{ unlisted: 1 }, { kept: undefined }, { fleet: "not hex" }])
    assert.throws(() => assertFits(output, { ...status, ...change }, "status"));
});

test("the fleet and its settings", async () => {
  for (const op of ["status", "doctor", "config.show", "tags", "loadouts", "skills", "fleet.behind", "slash.list"])
    await call(laptop, op);
  await call(laptop, "config.set", { key: "tasks.start_within", value: "20m" });
  await call(laptop, "tags.change", { add: ["cuda:12"] });
  await call(laptop, "tags.pin", { tag: "cuda:12", machines: ["laptop"] });
  await call(laptop, "fleet.wait", { count: 2, place: {} });
  await call(gpu, "fleet", { tags: ["cuda:12"] });
  const { id } = await call(laptop, "invite", { mine: false, uses: 2, expires: "1h", member_for: "7d" });
  await call(laptop, "invite.revoke", { id });
  await call(laptop, "invite.list");
  await call(laptop, "machine.remove", { name: "gpu", dry_run: true, distrust_since: "2026-01-01T00:00:00Z" });
  await call(laptop, "web.open", {});
  await call(laptop, "web.close");
});

test("threads, Bedos and their turns", async () => {
  await call(laptop, "recruit", { id: "echo", job: "Repeats", program: ["echo", "Heard"] });
  await call(laptop, "status-line", "Listening", { as: "echo" });
  const routine = { label: "nightly", goal: "Look", clock: { every: "1d" }, at_start: false };
  await settled(
    laptop,
    await call(laptop, "manage", { machine: "laptop", action: { add_routine: ["echo", routine] } }),
  );
  await call(laptop, "bedos");
  await call(laptop, "bedo.sheet", { machine: "laptop", bedo: "echo" });

  const { id: thread } = await call(laptop, "thread.new", { title: "Plan", with: ["gpu"] });
  const [said] = await call(laptop, "say", { thread, texts: ["@echo hello"] });
  await settled(laptop, said.tasks[0]);
  await settled(laptop, await call(laptop, "handoff", { place: {}, terms: {}, to: "@echo", thread, text: "Work" }));
  await call(laptop, "say.many", { thread, texts: ["one", "two"] });
  await call(laptop, "link", { thread, url: "https://example.com/" });
  await call(laptop, "thread.edit", { thread, edit: { lead: "@echo" } });
  for (const line of ["/fork", "/fleet", "/new"]) await call(laptop, "slash", { thread, line });
  await call(laptop, "read", { thread, all: true, unread: false });
  await call(laptop, "thread.window", { thread, anchor: { message: said.id }, radius: 20 });
  await call(laptop, "search", { text: "hello", last: 5 });
  await call(laptop, "threads", {});
  for (const op of ["thread.show", "thread.save", "thread.reach", "thread.writing"]) await call(laptop, op, thread);
});

test("tasks, their code, and workflows", async () => {
  const repo = await laptop.repository("repo", { "a.txt": "one\n" });
  await writeFile(join(repo, "a.txt"), "two\n");
  const terms = { snapshot: (await call(laptop, "snapshot", repo)).id, artifacts: ["a.txt"] };
  const argv = ["sh", "-c", "tee a.txt"];
  const exec = { place: { machine: "gpu" }, terms, argv, env: [["A", "b"]], stdin: btoa("three\n") };
  const [id] = await call(laptop, "exec", exec);
  assert.equal((await settled(laptop, id)).changes.files, 1);
  await call(laptop, "task.output", { id, mode: "stored" });
  await call(laptop, "task.tail", { id, at: [0, 0] });
  for (const op of ["task.show", "task.diff", "task.artifacts", "task.apply"]) await call(laptop, op, id);
  await call(laptop, "tasks", { last: 10, state: "completed" });

  const { repository } = await call(laptop, "repository", repo);
  await call(laptop, "reserve", { repository, scope: "src/**", ttl: "1h", takeover_stale: false });
  await call(laptop, "reservations");

  const workflow = await call(laptop, "workflow.start", { template: "exec", params: { command: "true" } });
  await call(laptop, "workflow.wait", { id: workflow.id, until_card: false });
  await call(laptop, "workflows", { last: 5 });
});

test("cards, grants and the inbox", async () => {
  const [id] = await call(gpu, "exec", { place: { machine: "laptop" }, argv: ["true"] });
  const { card } = await settled(gpu, id, true);
  await call(laptop, "approvals", { all: false });
  await call(laptop, "card.answer", { id: card, allow: true, repeat_for: "5m" });
  await settled(gpu, id);
  await call(laptop, "audit", { last: 10 });
  const grant = { to: "gpu", allow: ["exec"], on: [], on_all: true, commands: [], expires: "1h", delegate: false };
  await call(laptop, "grant.revoke", { id: (await call(laptop, "grant.new", grant)).id });
  await call(laptop, "grants", { all: true });

  await call(laptop, "register", { id: "fixer" });
  const letter = await call(laptop, "send", { to: "@fixer", category: "BLOCKED", subject: "Help", text: "Stuck" });
  const task = await call(laptop, "handoff", { place: {}, terms: {}, to: "@fixer", text: "Fix it" });
  await call(laptop, "read", { thread: letter.thread, all: true, unread: false });
  await call(laptop, "inbox", { wait: true }, { as: "fixer" });
  await call(laptop, "task.cancel", task);
});

test("steps, attachments, workspaces and the digest", async () => {
  await gpu.recruitAgent("dev");
  await gpu.ok("project add app", await gpu.repository("app", { "a.txt": "one\n" }));
  const draft = await call(gpu, "attachment.piece", { bytes: btoa("words") });
  const { upload, attachment } = await call(gpu, "attachment.upload", { draft, name: "notes.txt" });
  const text = ["Work", command("make", 2, "failed"), "ask touch b.txt", "cost 1"].join("\n");
  const handoff = { place: {}, terms: { project: "app" }, to: "@dev", text, worktree: "always", attachments: [upload] };
  const id = await call(gpu, "handoff", handoff);
  const { card, thread } = await settled(gpu, id, true);
  await call(gpu, "card.answer", { id: card, allow: true, always: "touch ..." });
  await settled(gpu, id);

  await call(gpu, "allowances");
  await call(gpu, "allowance.revoke", card);
  await call(gpu, "task.steps", { id, follow: true });
  await call(gpu, "thread.turns", thread);
  await call(gpu, "thread.window", { thread, anchor: "end", radius: 20 });
  await call(gpu, "attachment.read", { id: attachment.id, offset: 0 });
  await call(gpu, "workspaces", { thread });
  for (const op of ["workspace.diff", "workspace.apply", "workspace.close"]) await call(gpu, op, { thread });
  for (const op of ["usage", "digest"]) await call(gpu, op, { since: "24h" });
});

test("terminals and forwarded ports", async () => {
  const terminal = { name: "work" };
  const [id] = await call(laptop, "exec", { place: { machine: "gpu" }, terminal, keep: true });
  await call(laptop, "task.wait", { ids: [id], until_card: false }, { until: ({ state }) => state === "running" });
  assert.equal((await call(laptop, "terminals", {})).terminals[0].id, id);
  assert.equal((await call(gpu, "stop.preview")).kept[0].id, id);
  await call(laptop, "task.cancel", id);
  const ports = [{ local: 0, remote: 80 }];
  await call(laptop, "forward", { machine: "gpu", ports }, { until: ({ event }) => event === "port" });
});

test("phones and notifications", async () => {
  await laptop.ok("config set web.port 0");
  await laptop.ok("config set web.url https://page.test");
  const { code } = await call(laptop, "phone", {});
  await call(laptop, "device.pair", { code, name: "Pixel" });
  await call(laptop, "device.revoke", (await call(laptop, "devices")).devices[0].id);
  const [{ id }] = (await call(laptop, "notify.add", { url: `http://127.0.0.1:${await freePort()}/topic` })).targets;
  assert.match((await call(laptop, "notify.test", id)).targets[0].error, /cannot be reached/);
  await call(laptop, "notify.remove", id);
});

test("events", async () => {
  const unseen = new Set(["machine", "message", "task", "card"]);
  const until = (/** @type {{ event: string }} */ { event }) => unseen.delete(event) && unseen.size === 0;
  await call(laptop, "watch", { since: 0 }, { until });
});
