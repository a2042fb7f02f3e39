// What turns have used: tokens, cost, and how full the model's context was.

import { h } from "../lib/dom.js";
import { loaded, page, plural, select } from "../lib/parts.js";
import { look } from "../lib/query.js";
import { param, refine, to } from "../lib/router.js";
import { periods } from "../lib/time.js";
/** @import { BedoUsage, Usage } from "../types.js" */

/** It has no sign, since the currency is whichever the agent reports. @param {number} amount */
const money = (amount) => amount.toFixed(amount < 0.1 ? 4 : 2);
/** @param {number} fill */
const percent = (fill) => `${Math.round(fill * 100)}%`;

/** Leaves out what the agent did not report. @param {Usage} usage */
export function usageWords({ tokens, cost, context }) {
  const parts = [
    typeof tokens === "number" && plural(tokens, "token"),
    typeof cost === "number" && `cost ${money(cost)}`,
    typeof context === "number" && `context ${percent(context)} full`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {string} since Such as `24h`. */
export const usageOf = (since) =>
  look("usage", { since }, { when: (news) => news.event === "message" && Boolean(news.message.turn), every: 15_000 });

/** @param {string} since */
export function usageTable(since) {
  /** @param {string} label @param {number | null | undefined} value @param {(value: number) => string} words */
  const cell = (label, value, words) =>
    h("td", { "data-label": label }, typeof value === "number" ? words(value) : h("span.aside", null, "not reported"));
  const whole = (/** @type {number} */ count) => count.toLocaleString();
  const row = (/** @type {BedoUsage} */ { handle, turns, tokens, cost, context }) =>
    h(
      "tr",
      { key: handle },
      h("th", { scope: "row" }, h("a", { href: to.bedo(handle) }, handle)),
      cell("Turns", turns, whole),
      cell("Tokens", tokens, whole),
      cell("Cost", cost, money),
      cell("Last context", context, percent),
    );
  const headings = ["Bedo", "Turns", "Tokens", "Cost", "Last context"].map((name) => h("th", { scope: "col" }, name));
  return loaded(usageOf(since), ({ bedos }) =>
    bedos.length
      ? [
          h(
            "div.panel.figures",
            { tabindex: 0 },
            h("table", null, h("thead", null, h("tr", null, headings)), h("tbody", null, bedos.map(row))),
          ),
          h("p.aside", null, "This counts this machine's Bedos, and other machines' Bedos in this machine's threads."),
        ]
      : h("p.aside", null, "This machine knows of no turn in that time."),
  );
}

/** The period in the address, and the control that changes it. */
export function period() {
  const since = param("since") || "24h";
  const onchange = (/** @type {Event} */ event) =>
    refine({ since: /** @type {HTMLSelectElement} */ (event.target).value });
  return { since, control: select({ "aria-label": "Period", onchange }, periods(since), since) };
}

export function usagePage() {
  const { since, control } = period();
  const lead = "Each Bedo's turns, tokens and cost. A cost is in the currency that its agent reports.";
  return page({ title: "Usage", lead, actions: control }, usageTable(since));
}
