// What surrounds every view: the navigation, and word of a node that has gone.

import { h } from "../lib/dom.js";
import { redraw } from "../lib/frame.js";
import { bike, icon } from "../lib/icons.js";
import { connection } from "../lib/live.js";
import { unsent } from "../lib/outbox.js";
import { plural, said } from "../lib/parts.js";
import { status, waitingCards } from "../lib/query.js";
import { go, to } from "../lib/router.js";
import { isDevice, site } from "../lib/site.js";
import { navigation } from "./places.js";
/** @import { Child } from "../lib/dom.js" */

const THEMES = ["system", "light", "dark"];
const STALE = "What it shows may be out of date, and it goes on by itself.";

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

/** Why no events come, by the error's code. @param {string} code @returns {Child} */
function troubleWords(code) {
  if (code === "SIGNED_OUT" && isDevice)
    return ["This device is not paired, or has been revoked. ", h("a", { href: "/pair", target: "_self" }, "Pair it")];
  if (code === "SIGNED_OUT") return said("This browser is signed out. Run `bedo web` for a new link.");
  if (code === "PAGE_CLOSED" && !isDevice) return said("This page was closed. Run `bedo web` for a new link.");
  if (code === "FORBIDDEN") return "Your machine may no longer act as the operator of this one.";
  if (code === "UNREACHABLE") return `The machine whose page this is cannot be reached. ${STALE}`;
  if (isDevice) return `${navigator.onLine ? "This page has no connection" : "This device is offline"}. ${STALE}`;
  return said(`This page has no connection to the node. ${STALE} If the node is down, \`bedo up\` starts it.`);
}

/**
 * A message that was not sent must be noticed in any view. Its own thread shows it in full, if that could be loaded.
 */
function unsentWords() {
  const stuck = unsent().filter(({ isStalled, refusal, name, thread }) => {
    const isInSight = !connection.trouble && [to.thread(name), to.thread(thread)].includes(location.pathname);
    return (isStalled || refusal) && !isInSight;
  });
  const link = stuck.length > 0 && h("a", { href: to.thread(stuck[0].name) }, "Show");
  return link && [`Not sent: ${plural(stuck.length, "message")}. `, link];
}

/** @param {Child} words */
const banner = (words) => words && h("div.trouble", { role: "alert" }, icon("warning"), h("span", null, words));

/**
 * @param {string} current The first part of the path.
 * @param {Child} body
 */
export function shell(current, body) {
  const { trouble } = connection;
  const own = status().data?.machine;
  const waiting = waitingCards().length;
  return [
    h("a.skip", { href: "#main" }, "Skip to the content"),
    h(
      "header.rail",
      null,
      h("a.brand", { href: "/" }, bike(false), "Bedo Mesh"),
      h(
        "a.button.start",
        { href: "/handoff" },
        icon("handoff"),
        h("span", null, "Hand off", h("span.rest", null, " work")),
      ),
      navigation(current),
      h(
        "div.self",
        null,
        h("span.dot", { class: trouble ? "" : "on" }),
        h(
          "div.who",
          null,
          h("strong", null, own?.name),
          h("span", null, own?.role, site === "remote" && " · over the mesh"),
        ),
        h(
          "button.quiet.square",
          { type: "button", onclick: nextTheme, title: `Theme: ${theme()}`, "aria-label": `Theme: ${theme()}` },
          icon("theme"),
        ),
      ),
    ),
    h(
      "main",
      { id: "main", tabindex: -1, class: trouble ? "stale" : "" },
      h("div.unseen", { role: "status" }, waiting > 0 && `Cards that wait: ${waiting}`),
      banner(unsentWords()),
      banner(trouble && troubleWords(trouble)),
      h("div.view", { key: current === "threads" ? current : location.pathname }, body),
    ),
  ];
}
