// The slash commands of `bedo chat`. Each is an operation that exists anyway, with this machine's
// rights, and none is posted to the thread.

import { Failure, call, manage } from "../lib/api.js";
import { go, to } from "../lib/router.js";
import { whole } from "../lib/time.js";

/**
 * `bedo` is the first word if that is a handle, and `words` are the others.
 * @typedef {{ name: string, thread: Thread, rest: string, bedo?: string, words: string[] }} Line
 * @typedef {{ takes?: string, does: string, run: (line: Line) => Promise<string | void> | string | void }} Command
 */

const fleet = async () => (await call("fleet", {})).machines;
const allBedos = async () => (await fleet()).flatMap((machine) => machine.bedos);
const usage = (/** @type {string} */ message, /** @type {string} */ hint) =>
  new Failure({ code: "USAGE", message, hint });

/** @param {Line} line */
const bedosHere = async ({ thread }) => (await allBedos()).filter(({ handle }) => thread.participants.includes(handle));

/** The Bedo that is named, else the lead, else the only one here. @param {Line} line */
async function oneBedo(line) {
  const named = line.bedo?.toLowerCase() ?? line.thread.lead;
  const fitting = (await bedosHere(line)).filter(({ id, handle }) => !named || named === handle || named === `@${id}`);
  if (fitting.length === 1) return fitting[0];
  throw usage(
    fitting.length ? "more than one Bedo here fits" : "this thread has no such Bedo",
    "name one with its whole handle",
  );
}

/** @param {Line} line */
const oneMachine = async (line) => line.words[0] ?? (await oneBedo(line)).machine;

/** @param {(line: Line) => object} change */
const edit = (change) => async (/** @type {Line} */ line) => {
  await call("thread.edit", { thread: line.name, edit: change(line) });
};

/** @param {Bedo} bedo */
const bedoLine = (bedo) =>
  `${bedo.handle}: ${!bedo.online ? "offline" : bedo.working ? "working" : "idle"}. ${bedo.status ?? bedo.job}`;

/** @param {boolean} allow */
const settle =
  (allow) =>
  async (/** @type {Line} */ { thread, words }) => {
    // A card's id has at least four hex digits, so a short word like 7d is a duration.
    const id = words.find((word) => /^[0-9a-f]{4,}$/i.test(word));
    const here = id
      ? [{ id }]
      : (await call("approvals", { all: false })).cards.filter((card) => card.thread === thread.id);
    if (here.length !== 1)
      throw usage(here.length ? "more than one card waits here" : "no card waits here", "answer it under Cards");
    const card = await call("card.answer", {
      id: here[0].id,
      allow,
      repeat_for: words.find((word) => word !== id) ?? null,
    });
    return `Your answer goes to ${card.machine}.`;
  };

/** @param {Line} line */
async function status(line) {
  const open = (await call("tasks", { last: 0 })).tasks.filter(
    (task) => task.thread === line.thread.id && !task.joined,
  );
  const lines = [...(await bedosHere(line)).map(bedoLine), ...open.map((task) => `${task.state}: ${task.summary}`)];
  return lines.join("\n") || "This thread has no Bedo, and no task.";
}

/** @param {Line} line */
async function health({ thread }) {
  const here = (await fleet()).filter(({ name }) => thread.machines.includes(name));
  const state = (/** @type {Machine} */ it) =>
    it.online ? "online" : `offline${it.last_seen ? ` since ${whole(it.last_seen)}` : ""}`;
  return [
    ...here.map((machine) => `${machine.name}: ${state(machine)}`),
    ...(await call("status", null)).warnings,
  ].join("\n");
}

async function routines() {
  const lines = (await allBedos()).flatMap(({ handle, routines }) =>
    routines.map(({ label, clock, next }) => `${handle}: ${label}, ${clock}${next ? `; next on ${whole(next)}` : ""}`),
  );
  return lines.join("\n") || "The fleet has no routines.";
}

/** @param {Line} line */
async function loadout(line) {
  let bedo = await oneBedo(line);
  if (line.words.length && bedo.loadout === "program")
    throw usage(`${bedo.handle} is a program, which a loadout would replace`, "if that is meant, edit its card");
  if (line.words.length) bedo = await manage(bedo.machine, { recruit: { id: bedo.id, loadout: line.words[0] } });
  return `${bedo.handle} runs on ${bedo.loadout ?? "nothing yet"}.`;
}

/** @param {Line} line */
async function stop(line) {
  const one = async (/** @type {Bedo} */ { id, handle, machine }) =>
    (await manage(machine, { stop_turns: [id, line.thread.id] }))
      ? `${handle} is stopping.`
      : `${handle} has no turn here.`;
  const bedos = line.bedo ? [await oneBedo(line)] : await bedosHere(line);
  return (await Promise.all(bedos.map(one))).join("\n") || "This thread has no Bedo.";
}

/** @param {Line} line */
async function afresh(line) {
  const { id, handle, machine } = await oneBedo(line);
  await manage(machine, { new_session: [id, line.thread.id] });
  return `${handle} starts afresh with its next turn here.`;
}

/** @param {Line} line */
async function restart(line) {
  const machine = await oneMachine(line);
  const isOwn = (await call("status", null)).machine.name === machine.toLowerCase();
  // This machine's node may be gone before it has answered.
  await manage(machine, "restart").catch((error) =>
    isOwn && error.code === "NODE_STOPPED" ? null : Promise.reject(error),
  );
  return `The node of ${machine} is restarting.`;
}

/** @type {Record<string, Command>} */
export const COMMANDS = {
  now: {
    takes: "TEXT",
    does: "Say it, and interrupt the turn",
    run: async ({ name, rest }) => void (await call("say", { thread: name, texts: [rest], when: "now" })),
  },
  stop: { takes: "[@BEDO]", does: "End the turns here", run: stop },
  new: { takes: "[@BEDO]", does: "Start its next turn here with no memory", run: afresh },
  invite: { takes: "WHO…", does: "Add people or Bedos", run: edit(({ rest }) => ({ invite: rest.split(/\s+/) })) },
  remove: { takes: "WHO…", does: "Take them out", run: edit(({ rest }) => ({ remove: rest.split(/\s+/) })) },
  lead: {
    takes: "[@BEDO]",
    does: "Who gets the messages that mention nobody",
    run: (line) =>
      line.rest ? edit(({ rest }) => ({ lead: rest }))(line) : `The lead is ${line.thread.lead ?? "nobody"}.`,
  },
  title: { takes: "TITLE", does: "Rename the group", run: edit(({ rest }) => ({ title: rest })) },
  fork: {
    takes: "[TITLE]",
    does: "Start a group from this thread",
    run: async ({ name, rest }) => go(to.thread((await call("thread.fork", { thread: name, title: rest || null })).id)),
  },
  loadout: { takes: "[@BEDO] [NAME]", does: "Show or change what a Bedo runs on", run: loadout },
  approve: { takes: "[CARD] [DURATION]", does: "Allow a card; with none named, the one here", run: settle(true) },
  deny: { takes: "[CARD]", does: "Refuse it", run: settle(false) },
  approvals: { does: "Go to the cards that wait", run: () => go("/cards") },
  status: { does: "This thread's Bedos, and its open tasks", run: status },
  health: { does: "The machines of this thread", run: health },
  bedos: { does: "The fleet's Bedos", run: async () => (await allBedos()).map(bedoLine).join("\n") },
  routines: { does: "The fleet's routines", run: routines },
  fleet: { does: "Go to the board", run: () => go("/") },
  logs: {
    takes: "[MACHINE]",
    does: "The end of a node's log",
    run: async (line) => (await manage(await oneMachine(line), "show_log")).join("\n"),
  },
  restart: { takes: "[MACHINE]", does: "Restart a node", run: restart },
  help: {
    does: "This list",
    run: () =>
      Object.entries(COMMANDS)
        .map(([name, { takes = "", does }]) => `/${name} ${takes}`.padEnd(28) + does)
        .join("\n"),
  },
};

/**
 * Gives what the command has to say, which may be nothing.
 * @param {string} text
 * @param {string} name
 * @param {Thread} thread
 */
export async function runCommand(text, name, thread) {
  const [, typed, rest] = /^\/(\S+)\s*(.*)$/s.exec(text.trim()) ?? [];
  const word = typed.toLowerCase();
  if (!Object.hasOwn(COMMANDS, word))
    throw usage(`there is no command /${word}`, "/help lists them; start with // to say it as text");
  const { takes = "", run } = COMMANDS[word];
  const words = rest.split(/\s+/).filter(Boolean);
  const bedo = words[0]?.startsWith("@") ? words.shift() : undefined;
  const [needsWords, takesWords] = [/^[A-Z]/.test(takes), takes.replace("[@BEDO]", "") !== ""];
  if (rest ? !takes || (words.length > 0 && !takesWords) : needsWords)
    throw usage(`/${word} does not take that`, `write it as /${word} ${takes}`);
  return (await run({ name, thread, rest, bedo, words })) ?? "";
}
