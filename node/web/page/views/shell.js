// What surrounds every view: the navigation, and word of a node that has gone.

import { h } from "../lib/dom.js";
import { redraw } from "../lib/frame.js";
import { bike, icon } from "../lib/icons.js";
import { connection } from "../lib/live.js";
import { said, unseen } from "../lib/parts.js";
import { status, threads, waitingCards } from "../lib/query.js";
import { go } from "../lib/router.js";
/** @import { Child } from "../lib/dom.js" */
/** @import { IconName } from "../lib/icons.js" */

const THEMES = ["system", "light", "dark"];
const TROUBLE = {
  down: "The node does not answer. This page goes on by itself when it is back: `bedo up` starts it.",
  locked: "This browser is signed out. Run `bedo web` for a new link.",
};

/** Each place, with the first parts of the paths that belong to it. @type {[IconName, string, string[]][]} */
const PLACES = [
  ["fleet", "Fleet", ["", "bedos", "recruit"]],
  ["digest", "Digest", ["digest"]],
  ["threads", "Threads", ["threads", "new-thread", "search"]],
  ["cards", "Cards", ["cards"]],
  ["tasks", "Tasks", ["tasks", "handoff"]],
  ["access", "Access", ["access"]],
];

const theme = () => localStorage.getItem("theme") ?? THEMES[0];

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

function nextTheme() {
  localStorage.setItem("theme", THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  applyTheme();
  redraw();
}

/** Outside a field, `/` goes to the view's own search, or else to that of the threads. */
export function listenForShortcuts() {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const search = document.querySelector("input[type=search]");
    if (search instanceof HTMLElement && search.offsetParent) search.focus();
    else go("/search");
  });
}

/** @param {string} current */
function navigation(current) {
  const unread = (threads().data?.threads ?? []).reduce(
    (sum, it) => sum + (it.archived || it.kind === "desk" ? 0 : it.unread),
    0,
  );
  /** @type {Record<string, Child>} */
  const counts = { threads: count(unread, "unread"), cards: count(waitingCards().length, "waiting") };
  const place = (/** @type {(typeof PLACES)[number]} */ [name, label, paths]) =>
    h(
      "a",
      { href: `/${paths[0]}`, "aria-current": paths.includes(current) && "page" },
      icon(name),
      h("span.name", null, label),
      counts[name],
    );
  return h("nav.places", { "aria-label": "Main" }, PLACES.map(place));
}

/** @param {number} number @param {"unread" | "waiting"} meaning */
export function count(number, meaning) {
  return number > 0 && h(`span.count.${meaning}`, null, number > 999 ? "999+" : number, unseen(` ${meaning}`));
}

/**
 * @param {string} current The first part of the path.
 * @param {Child} body
 */
export function shell(current, body) {
  const { state } = connection;
  const own = status().data?.machine;
  const waiting = waitingCards().length;
  return [
    h("a.skip", { href: "#main" }, "Skip to the content"),
    h(
      "header.rail",
      null,
      h("a.brand", { href: "/" }, bike(false), "Bedo Mesh"),
      h("a.button.start", { href: "/handoff" }, icon("handoff"), "Hand off work"),
      navigation(current),
      h(
        "div.self",
        null,
        h("span.dot", { class: state === "ready" ? "on" : "" }),
        h("div.who", null, h("strong", null, own?.name), h("span", null, own?.role)),
        h(
          "button.quiet.square",
          { type: "button", onclick: nextTheme, title: `Theme: ${theme()}`, "aria-label": `Theme: ${theme()}` },
          icon("theme"),
        ),
      ),
    ),
    h(
      "main",
      { id: "main", tabindex: -1 },
      h("div.unseen", { role: "status" }, waiting > 0 && `Cards that wait: ${waiting}`),
      state !== "ready" && h("div.trouble", { role: "alert" }, icon("warning"), h("span", null, said(TROUBLE[state]))),
      h("div.view", { key: current === "threads" ? current : location.pathname }, body),
    ),
  ];
}
