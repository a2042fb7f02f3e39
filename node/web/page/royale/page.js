// The royale's view: the canvas with its buttons, a Bedo's card, and the same town as a list.

import { h } from "../lib/dom.js";
import { keep, memo, redraw } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { connection, listeners } from "../lib/live.js";
import { avatar, badge, facts, loaded, note, page, section } from "../lib/parts.js";
import { bedos, board, cards, machines, openTasks, waitingCards } from "../lib/query.js";
import { address, param, to } from "../lib/router.js";
import { presence, statusLine, summary } from "../views/board.js";
import { bedoName } from "../views/names.js";
import { stateOf as taskState } from "../views/task-card.js";
import { ZOOM_STEP } from "./controls.js";
import { layOut } from "./plan.js";
import { Stage } from "./stage.js";
import { Town } from "./town.js";
import { journey, stateOf } from "./words.js";
/** @import { Child, Props } from "../lib/dom.js" */
/** @import { News } from "../lib/live.js" */
/** @import { Bedo, Machine, Task } from "../types.js" */

const HELP = "Tap, drag or use the arrow keys to move. Tap a Bedo or a car, or press E beside it. Space throws a ball.";

/** It outlasts the view, so that you come back to where you were. @type {Town | undefined} */
let lastTown;

/** The town, its canvas and its news for as long as the view is open. */
class Visit {
  /** @type {Stage | undefined} */
  stage;

  constructor() {
    lastTown ??= new Town(machines(), redraw);
    this.town = lastTown;
    listeners.add(this.#hear);
  }

  /** A handoff can end before the list of tasks has been asked for again, and it still gets its ride. */
  #hear = (/** @type {News} */ news) => {
    if (news.event !== "task") return;
    this.town.handoffs.hear(news.task);
    this.stage?.wake();
  };

  get canvas() {
    return this.stage?.pen.context.canvas;
  }

  /** Does something in the town, and gives it the keyboard. @param {() => void} act */
  play(act) {
    act();
    this.canvas?.focus();
    this.stage?.wake();
    redraw();
  }

  dispose() {
    this.town.opened = "";
    listeners.delete(this.#hear);
    this.stage?.dispose();
  }
}

/** @param {Child} label @param {(event: MouseEvent) => void} onclick @param {Props} [props] */
const control = (label, onclick, props) => h("button", { type: "button", onclick, ...props }, label);

const closeCard = () => document.querySelector("dialog")?.close();

/** @param {Bedo} bedo */
const title = (bedo) => [h("strong", null, h("bdi", null, bedoName(bedo))), " ", badge(stateOf(bedo))];

/** The card that holds a Bedo up, or else all cards. @param {Bedo} bedo */
function waitsOn({ handle }) {
  const card = waitingCards().find(({ bedo }) => bedo === handle);
  return card ? to.card(card.id) : "/cards";
}

/** @param {Bedo} bedo @param {Visit} visit @param {string} size */
function actions(bedo, visit, size) {
  const { handle } = bedo;
  // The focus stays in the list, so that the keyboard keeps its place. Only a click or a tap scrolls to the town.
  const throwBall = (/** @type {MouseEvent} */ { detail }) => {
    closeCard();
    visit.town.visit(handle);
    visit.town.throwBall();
    visit.stage?.wake();
    if (detail > 0) visit.canvas?.scrollIntoView({ block: "nearest" });
  };
  return [
    h("a.button", { href: to.thread(handle), class: size || "primary" }, "Message"),
    h("a.button", { href: to.desk(handle), class: size }, "Open desk"),
    h("a.button", { href: to.bedo(handle), class: size }, "Full card"),
    control("Throw a ball", throwBall, { class: size }),
  ];
}

/** Its status line with its age, and the way to the card that it waits on. @param {Bedo} bedo */
const situation = (bedo) => [
  bedo.status && statusLine(bedo),
  stateOf(bedo) === "waiting" && h("a", { href: waitsOn(bedo) }, "See what it waits for"),
];

/** @param {Bedo} bedo @param {Visit} visit */
function card(bedo, visit) {
  const onclose = () => {
    visit.town.opened = "";
    redraw();
  };
  const mount = (/** @type {HTMLDialogElement} */ dialog) => dialog.showModal();
  const status = situation(bedo);
  return h(
    "dialog.panel.bedo-card",
    { key: bedo.handle, "aria-label": bedoName(bedo), closedby: "any", mount, onclose },
    h(
      "header",
      null,
      avatar(bedo.handle, bedo),
      h("div.titles", null, h("h2", null, title(bedo)), h("p.aside", null, bedo.handle)),
      control(icon("close"), closeCard, { class: "quiet square", "aria-label": "Close" }),
    ),
    facts([
      ["Status", status.some(Boolean) && status],
      ["Job", bedo.job && h("bdi", null, bedo.job)],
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
  const use = near && ("bedo" in near ? `Meet ${bedoName(near.bedo)}` : visitor.car ? "Get out" : "Drive");
  const prompt = (/** @type {string} */ key, /** @type {string} */ label, /** @type {() => void} */ act) =>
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
      "div.prompts",
      null,
      use && prompt("E", use, () => town.use()),
      target && prompt("Space", "Throw a ball", () => town.throwBall()),
    ),
    h("p.news", { role: "status" }, town.news),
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
        h("p.aside", null, h("bdi", null, bedo.job), bedo.job && bedo.loadout && " · ", bedo.loadout),
        situation(bedo),
      ),
      h("div.actions", null, actions(bedo, visit, "small")),
    );
  const onclick = () => visit.play(() => visit.town.goTo(machine.name));
  const link = h("a", { href: address("/royale", { machine: machine.name }), onclick }, machine.name);
  return h(
    "div.lot",
    { key: machine.id },
    h("h3", null, link, presence(machine)),
    h("ul.panel.rows", null, machine.bedos.map(row)),
  );
}

/** Brings the town up to date with the node and the address. @param {Visit} visit @param {string} start A machine. */
function update(visit, start) {
  const { town, stage } = visit;
  const tasks = openTasks();
  town.plan = memo("royale plan", [machines()], () => layOut(machines()));
  town.handoffs.open = tasks.filter(({ kind }) => kind === "handoff");
  town.follow(start);
  memo("royale theme", [document.documentElement.dataset.theme], () => stage?.recolour());
  memo("royale frame", [town.plan, start, tasks, connection.trouble], () => stage?.wake());
  if (town.opened && !bedos().some(({ handle }) => handle === town.opened)) {
    town.news = `${town.opened} has left the fleet.`;
    town.opened = "";
    closeCard();
  }
}

function content() {
  const all = machines();
  const named = param("machine");
  const visit = keep("royale", () => new Visit());
  const lot = all.find(({ name }) => name === named.toLowerCase());
  update(visit, (lot ?? all.find(({ local }) => local) ?? all[0]).name);
  const opened = bedos().find(({ handle }) => handle === visit.town.opened);
  const handoffs = visit.town.handoffs.open;
  const handoff = (/** @type {Task} */ task) =>
    h("li", { key: task.id }, h("a.grow", { href: to.task(task.id) }, journey(task)), badge(taskState(task)));
  return [
    named && !lot && note(`No machine is called ${named}. The list below has them all.`),
    scene(visit),
    h("p.aside", { id: "help" }, HELP),
    opened && card(opened, visit),
    handoffs.length > 0 && section("Handoffs under way", h("ul.panel.rows", null, handoffs.map(handoff))),
    memo("royale list", [all, cards().data], () =>
      section(
        "Who is in town",
        all.map((machine) => lotList(machine, visit)),
      ),
    ),
  ];
}

export const townPage = () => page({ title: "Royale", lead: summary(), wide: true }, loaded(board(), content));
