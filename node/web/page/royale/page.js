// The royale's view: the canvas with its buttons, a Bedo's card, and the same town as a list.

import { h } from "../lib/dom.js";
import { keep, memo, redraw } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { connection, listeners } from "../lib/live.js";
import { avatar, badge, facts, loaded, note, page, section } from "../lib/parts.js";
import { bedos, board, machines, openTasks } from "../lib/query.js";
import { address, param, to } from "../lib/router.js";
import { presence, summary } from "../views/board.js";
import { stateOf as taskState } from "../views/task-card.js";
import { ZOOM_STEP } from "./controls.js";
import { layOut } from "./plan.js";
import { Stage } from "./stage.js";
import { Town } from "./town.js";
import { errand, nameOf, stateOf } from "./words.js";
/** @import { Child, Props } from "../lib/dom.js" */
/** @import { News } from "../lib/live.js" */
/** @import { Bedo, Machine } from "../types.js" */

const HELP = "Move with the arrow keys or W, A, S and D, or tap or drag. E uses what is near, and Space throws a ball.";

/** A town for as long as the view is open. */
class Visit {
  /** @type {Stage | undefined} */
  stage;

  constructor() {
    this.town = new Town(machines(), redraw);
    listeners.add(this.#hear);
  }

  /** A handoff can end before the list of tasks has been asked for again, and it still gets its ride. */
  #hear = (/** @type {News} */ news) => {
    if (news.event !== "task") return;
    this.town.handoffs.hear(news.task);
    this.stage?.wake();
  };

  /** Does something in the town, and gives it the keyboard. @param {() => void} act */
  play(act) {
    act();
    this.stage?.pen.context.canvas.focus();
    this.stage?.wake();
    redraw();
  }

  dispose() {
    listeners.delete(this.#hear);
    this.stage?.dispose();
  }
}

/** @param {Child} label @param {() => void} onclick @param {Props} [props] */
const control = (label, onclick, props) => h("button", { type: "button", onclick, ...props }, label);

/** @param {Bedo} bedo */
const title = (bedo) => [h("strong", null, h("bdi", null, nameOf(bedo))), " ", badge(stateOf(bedo))];

/** @param {Bedo} bedo @param {Visit} visit @param {string} size */
function actions({ handle }, visit, size) {
  const { town } = visit;
  const throwBall = () => {
    document.querySelector("dialog")?.close();
    town.visit(handle);
    town.throwBall();
  };
  return [
    h("a.button", { href: to.thread(handle), class: size || "primary" }, "Message"),
    h("a.button", { href: to.desk(handle), class: size }, "Open desk"),
    h("a.button", { href: to.bedo(handle), class: size }, "Full card"),
    control("Throw a ball", () => visit.play(throwBall), { class: size }),
  ];
}

/** @param {Bedo} bedo @param {Visit} visit */
function card(bedo, visit) {
  const onclose = () => {
    visit.town.opened = "";
    redraw();
  };
  const mount = (/** @type {HTMLDialogElement} */ dialog) => dialog.showModal();
  const close = () => document.querySelector("dialog")?.close();
  return h(
    "dialog.panel.meeting",
    { key: bedo.handle, "aria-label": nameOf(bedo), closedby: "any", mount, onclose },
    h(
      "header",
      null,
      avatar(bedo.handle, bedo),
      h("div.titles", null, h("h2", null, title(bedo)), h("p.aside", null, bedo.handle)),
      control(icon("close"), close, { class: "quiet square", "aria-label": "Close" }),
    ),
    facts([
      [bedo.online ? "Status" : "Last status", bedo.status],
      ["Job", bedo.job],
      ["Loadout", bedo.loadout],
    ]),
    h("div.actions", null, actions(bedo, visit, "")),
  );
}

/** @param {Visit} visit */
function scene(visit) {
  const { town } = visit;
  const { near, target, visitor } = town;
  const mount = (/** @type {HTMLCanvasElement} */ canvas) => {
    visit.stage = new Stage(canvas, town);
    canvas.focus({ preventScroll: true });
  };
  const use = near && ("bedo" in near ? `Meet ${nameOf(near.bedo)}` : visitor.car ? "Get out" : "Drive");
  const offer = (/** @type {string} */ key, /** @type {string} */ label, /** @type {() => void} */ act) =>
    control([h("kbd", { "aria-hidden": "true" }, key), h("bdi", null, label)], () => visit.play(act), {
      class: "primary",
    });
  const zoom = (/** @type {"plus" | "minus"} */ sign, /** @type {string} */ label, /** @type {number} */ factor) =>
    control(icon(sign), () => visit.play(() => visit.stage?.zoomBy(factor)), { class: "square", "aria-label": label });
  return h(
    "div.town",
    null,
    h("canvas", { tabindex: 0, role: "application", "aria-label": "The town", "aria-describedby": "help", mount }),
    h("div.zoom", null, zoom("plus", "Zoom in", ZOOM_STEP), zoom("minus", "Zoom out", 1 / ZOOM_STEP)),
    h(
      "div.offers",
      null,
      use && offer("E", use, () => town.use()),
      target && offer("Space", "Throw a ball", () => town.throwBall()),
    ),
    h("p.unseen", { role: "status" }, town.news),
  );
}

/** @param {Machine} machine @param {Visit} visit */
function lotList(machine, visit) {
  const row = (/** @type {Bedo} */ bedo) =>
    h(
      "li",
      { key: bedo.id, "aria-label": bedo.handle },
      avatar(bedo.handle, bedo),
      h(
        "div.grow",
        null,
        title(bedo),
        h("p.aside", null, [bedo.online && bedo.status, bedo.job, bedo.loadout].filter(Boolean).map(detail)),
      ),
      h("div.actions", null, actions(bedo, visit, "small")),
    );
  const detail = (/** @type {Child} */ text, /** @type {number} */ at) => [at > 0 && " · ", h("bdi", null, text)];
  const onclick = () => visit.play(() => visit.town.goTo(machine.name));
  const link = h("a", { href: address("/royale", { machine: machine.name }), onclick }, machine.name);
  return h(
    "div.lot",
    { key: machine.id },
    h("h3", null, link, presence(machine)),
    h("ul.panel.rows", null, machine.bedos.map(row)),
  );
}

function content() {
  const [all, tasks, named] = [machines(), openTasks(), param("machine")];
  const visit = keep("royale", () => new Visit());
  const { town, stage } = visit;
  const lot = all.find(({ name }) => name === named.toLowerCase());
  const start = (lot ?? all.find(({ local }) => local) ?? all[0]).name;
  memo("royale plan", [all], () => (town.plan = layOut(all)));
  memo("royale address", [start], () => town.goTo(start));
  memo("royale riders", [tasks], () => town.handoffs.hearAll(tasks));
  memo("royale theme", [document.documentElement.dataset.theme], () => stage?.recolour());
  memo("royale frame", [all, start, tasks, connection.trouble], () => stage?.wake());
  const opened = bedos().find(({ handle }) => handle === town.opened);
  const handoffs = tasks.filter(({ kind }) => kind === "handoff");
  const handoff = (/** @type {(typeof tasks)[number]} */ task) =>
    h("li", { key: task.id }, h("a.grow", { href: to.task(task.id) }, errand(task)), badge(taskState(task)));
  return [
    named && !lot && note(`No machine is called ${named}. The list below has them all.`),
    scene(visit),
    h("p.aside", { id: "help" }, HELP),
    opened && card(opened, visit),
    handoffs.length > 0 && section("Handoffs under way", h("ul.panel.rows", null, handoffs.map(handoff))),
    memo("royale list", [all], () =>
      section(
        "Who is in town",
        all.map((machine) => lotList(machine, visit)),
      ),
    ),
  ];
}

export const townPage = () => page({ title: "Royale", lead: summary(), wide: true }, loaded(board(), content));
