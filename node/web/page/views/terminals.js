// Terminals on the fleet's machines: opening one, and going back to one.

import { call, once } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { form } from "../lib/form.js";
import { keep } from "../lib/frame.js";
import { badge, button, failure, field, listed, loaded, page, rows, section, select } from "../lib/parts.js";
import { action, look, machines, on, ownName, waitingCards } from "../lib/query.js";
import { goUnlessLeft, to } from "../lib/router.js";
import { ago } from "../lib/time.js";
import { approvalCard } from "./cards.js";
import { screenOf } from "./screen.js";
import { hasEnded, taskCard, taskOf, titleOf } from "./task-card.js";
/** @import { Terminal } from "../types.js" */

/** Every machine is asked, and a terminal that another of the person's machines opens raises no event here. */
const terminals = () => look("terminals", { all: true }, { when: on("task", "machine"), every: 10_000, pause: 300 });

/** @param {Terminal} terminal */
const nameOf = ({ name, summary, machine }) => `${name ?? summary.split("\n")[0]} on ${machine}`;

/** @param {Terminal} terminal */
function row(terminal) {
  const { id, origin, started, state } = terminal;
  const link = h("a.cover", { href: to.terminal(id) }, nameOf(terminal));
  return h(
    "li",
    { key: id },
    h("div.grow", null, link, h("p.aside", null, `Opened from ${origin} · `, ago(started))),
    badge(state),
  );
}

function openingForm() {
  const submit = async (/** @type {(name: string) => string} */ value) => {
    const go = goUnlessLeft();
    const request = { place: { machine: value("machine") }, terminal: { name: value("name") || null } };
    const [id] = await once("terminal", request, (key) => call("exec", request, key));
    go(to.terminal(id));
  };
  const places = machines().map(({ name, online }) => [name, online ? name : `${name} (offline)`]);
  return form(
    { name: "terminal", action: action("open terminal"), verb: "Open a shell", submit },
    h(
      "div.pair",
      null,
      field("Machine", select({ name: "machine" }, places, ownName()), "Without `exec` there, a card asks for it."),
      field("Name", h("input", { name: "name", autocapitalize: "none" }), "Optional. `bedo attach NAME` finds it too."),
    ),
  );
}

export function terminalsPage() {
  return page(
    { title: "Terminals", lead: "A shell goes on when you leave its view, until you exit it." },
    openingForm(),
    section(
      "Your terminals",
      loaded(terminals(), ({ terminals, out_of_reach }) => [
        rows(terminals.filter((it) => it.has_terminal).toReversed(), row, h("p.aside", null, "None is open.")),
        out_of_reach.length > 0 &&
          h("p.aside", null, `There may be more on ${listed(out_of_reach)}, which cannot be asked now.`),
      ]),
    ),
  );
}

/** @param {string} id */
export function terminalPage(id) {
  const [query, own] = [terminals(), taskOf(id)];
  // It stays on the screen while its machine is out of reach.
  const last = keep(`terminal ${id}`, () => ({ terminal: /** @type {Terminal | undefined} */ (undefined) }));
  last.terminal = query.data?.terminals.find((it) => it.id === id) ?? last.terminal;
  const { terminal } = last;
  if (!terminal) {
    const card = waitingCards().find(({ task }) => task === id);
    const waiting = () => loaded(own, (task) => [card && approvalCard(card), taskCard(task, titleOf(task), {})]);
    return page({ title: "Terminal" }, loaded(query, waiting));
  }
  const ending = action(`end ${id}`);
  const end = async () => confirm("End this terminal, and all that runs in it?") && call("task.cancel", id);
  const actions = own.data && !hasEnded(own.data.state) && button("End", ending, end, { class: "danger" });
  const lead = "Shift+Escape takes the keyboard out of the terminal.";
  return page({ title: nameOf(terminal), lead, actions, wide: true }, failure(ending.error), screenOf(terminal));
}
