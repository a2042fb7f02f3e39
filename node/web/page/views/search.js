// Search in every thread that this machine holds.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { empty, loaded, page, plural, unseen } from "../lib/parts.js";
import { look } from "../lib/query.js";
import { address, go, param, to } from "../lib/router.js";
import { ago } from "../lib/time.js";
import { faceOf, threadLink } from "./names.js";
/** @import { Message } from "../types.js" */
/** @import { News } from "../lib/live.js" */

const MOST = 50;
/** How many characters are shown before a match, and after it. */
const [BEFORE, AFTER] = [80, 200];

/** @param {boolean} [takesFocus] */
export function searchBox(takesFocus = false) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    go(address("/search", { q: String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("q")).trim() }));
  };
  const mount = (/** @type {HTMLElement} */ input) => takesFocus && input.focus();
  return h(
    "form",
    { role: "search", onsubmit },
    h(
      "label.search",
      null,
      icon("search"),
      unseen("Search messages"),
      h("input", {
        key: param("q"),
        type: "search",
        name: "q",
        value: param("q"),
        placeholder: "Search messages",
        mount,
      }),
    ),
  );
}

/** @param {string} text @param {string} words */
function excerpt(text, words) {
  const at = text.search(new RegExp(words.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"), "iu"));
  if (at < 0) return text.slice(0, AFTER);
  const end = at + words.length;
  return [
    at > BEFORE ? `…${text.slice(at - BEFORE, at).replace(/^\S*\s+/, "")}` : text.slice(0, at),
    h("mark", null, text.slice(at, end)),
    text.slice(end, end + AFTER),
    text.length > end + AFTER && "…",
  ];
}

/** @param {string} words */
function results(words) {
  const hit = (/** @type {Message} */ { id, thread, author, at, text }) =>
    h(
      "li.hit",
      { key: id },
      faceOf(author),
      h(
        "div.grow",
        null,
        h(
          "p.aside",
          null,
          h("strong", null, author),
          " in ",
          threadLink(thread, id) ?? h("a", { href: to.thread(thread, id) }, "a thread that you left"),
          " · ",
          ago(at),
        ),
        h("p", null, excerpt(text, words)),
      ),
    );
  const when = (/** @type {News} */ news) =>
    news.event === "message" && news.message.text.toLowerCase().includes(words.toLowerCase());
  const before = param("before") || undefined;
  return loaded(look("search", { text: words, last: MOST, before }, { when }), ({ messages, more }) =>
    messages.length === 0
      ? empty("search", "Nothing found", "A search looks for these exact words, in any letter case.")
      : [
          h(
            "p.aside",
            { role: "status" },
            more && !before
              ? `The newest ${MOST} that match`
              : plural(messages.length, before ? "earlier message" : "message"),
          ),
          h("ul.panel.rows", null, messages.map(hit).reverse()),
          h(
            "div.actions",
            null,
            more &&
              h("a.button", { href: address("/search", { q: words, before: messages[0].id }) }, "Earlier messages"),
            before && h("a.button", { href: address("/search", { q: words }) }, "Back to the newest"),
          ),
        ],
  );
}

export function searchPage() {
  const words = param("q");
  return page(
    { title: "Search" },
    searchBox(true),
    words ? results(words) : empty("search", "Search what was said", "It covers every thread that this machine holds."),
  );
}
