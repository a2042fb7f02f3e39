// Cards: what asks a person for a yes.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keep, redraw } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { badge, button, empty, failure, listed, loaded, page, said, section, spelledOut } from "../lib/parts.js";
import { action, cards, ownName } from "../lib/query.js";
import { until } from "../lib/time.js";
import { threadLink } from "./names.js";
/** @import { Card } from "../types.js" */

const RECENT = 10;
const SETTLE_MS = 800;

/** Whether an element has kept its place for a while. An asker can time a card to slide under the pointer. */
class Stillness {
  isStill = false;
  /** @type {Element | undefined} */
  #element;
  /** @type {number | undefined} */
  #top;
  #since = performance.now();
  #timer = setInterval(() => this.look(), SETTLE_MS / 4);

  look(element = this.#element) {
    const [top, now, wasStill] = [element?.getBoundingClientRect().top, performance.now(), this.isStill];
    if (top !== this.#top) this.#since = now;
    [this.#element, this.#top, this.isStill] = [element, top, now - this.#since >= SETTLE_MS];
    if (this.isStill !== wasStill) redraw();
    return this.isStill;
  }

  dispose() {
    clearInterval(this.#timer);
  }
}

/** A line may not end at a hyphen, where `--force` would read as `-` and `-force`. @param {string} text */
const unbroken = (text) => text.split(/(\s+)/).map((word) => (word.includes("-") ? h("span.word", null, word) : word));

/** @param {Card} card */
function answers(card) {
  const own = ownName();
  if (own && !card.approvers.includes(own)) {
    const who = card.approvers.length
      ? `It must be answered on ${listed(card.approvers).replaceAll(", ", " or ")}.`
      : "No machine can answer it now.";
    return h("p.aside.who", null, icon("lock"), `You cannot answer this here. ${who}`);
  }
  const given = keep(`answer ${card.id}`, () => ({ isSent: false }));
  if (given.isSent) return h("p.aside", { role: "status" }, `Your answer is on its way to ${card.machine}.`);
  const answering = action(`answer ${card.id}`);
  const place = keep(`place ${card.id}`, () => new Stillness());
  const around = (/** @type {Element} */ element, /** @type {() => void} */ fill) => {
    fill();
    place.look(element);
  };
  const held = !place.isStill && { "aria-disabled": "true" };
  /** @param {boolean} allow @param {string | null} repeat_for */
  const answer = (allow, repeat_for) => async () => {
    if (allow && !place.look()) return;
    await call("card.answer", { id: card.id, allow, repeat_for });
    given.isSent = true;
  };
  return [
    h(
      "div.actions",
      { around },
      button("Allow", answering, answer(true, null), { class: "primary", ...held }),
      button("Deny", answering, answer(false, null)),
      button("Allow for an hour", answering, answer(true, "1h"), {
        class: "quiet",
        title: "The same asker may repeat the same request for an hour",
        ...held,
      }),
    ),
    failure(answering.error),
  ];
}

/**
 * @param {Card} card
 * @param {boolean} [isInThread]
 */
export function approvalCard(card, isInThread = false) {
  const { state, asker, machine, needs } = card;
  const isWaiting = state === "waiting";
  const thread = !isInThread && threadLink(card.thread);
  return h(
    "article.panel.card",
    { key: card.id, class: isWaiting ? "asks" : "", "aria-label": `Card from ${asker}` },
    h(
      "header",
      null,
      h(
        "p.grow",
        null,
        h("strong", null, asker),
        " asks for ",
        h("code", null, needs),
        " on ",
        h("strong", null, machine),
      ),
      badge(state),
    ),
    h("pre.request", { tabindex: 0 }, unbroken(spelledOut(card.summary))),
    h(
      "p.aside",
      null,
      isWaiting
        ? [said(card.reason), " · ends ", until(card.expires)]
        : card.answered_by && `Answered on ${card.answered_by}`,
      thread && [" · in ", thread],
    ),
    isWaiting && answers(card),
  );
}

export function cardsPage() {
  const list = (/** @type {{ cards: Card[] }} */ data) => {
    const waiting = data.cards.filter(({ state }) => state === "waiting");
    const settled = data.cards
      .filter(({ state }) => state !== "waiting")
      .slice(-RECENT)
      .reverse();
    return [
      waiting.length
        ? waiting.map((card) => approvalCard(card))
        : empty(
            "cards",
            "No card waits",
            "When somebody asks for more than their rights allow, it shows here, and in this tab's title.",
          ),
      settled.length > 0 &&
        section(
          "Settled lately",
          settled.map((card) => approvalCard(card)),
        ),
    ];
  };
  return page({ title: "Cards", lead: "Requests that wait for a person, on any machine." }, loaded(cards(), list));
}
