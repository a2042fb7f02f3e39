// Markdown, built element by element from the tree that the node made of it.

import { h } from "./dom.js";
import { copyButton, outward } from "./parts.js";
/** @import { Prose } from "./api.js" */
/** @import { Child } from "./dom.js" */

const PLAIN = new Set(["p", "h3", "blockquote", "ul", "li", "hr", "tr", "th", "td", "em", "strong", "del"]);
/** A bare web address. */
const ADDRESS = /(https?:\/\/[^\s<>]*(?:\(\w+\)|[^\s<>.,:;!?"')\]]))/u;

/** @param {Prose} node @returns {string} */
const textOf = (node) => (typeof node === "string" ? node : node.children.map(textOf).join(""));

/** @param {string} text */
const linked = (text) => text.split(ADDRESS).map((part, at) => (at % 2 ? outward(part, part) : part));

/**
 * @param {Prose} node
 * @returns {Child}
 */
function build(node) {
  if (typeof node === "string") return linked(node);
  const { tag, detail = "", children } = node;
  switch (tag) {
    case "mention":
      return h("span.mention", null, textOf(node));
    case "code":
      return h("code", null, textOf(node));
    case "pre":
      return codeBlock(textOf(node), detail);
    case "a":
      // A label that looks like an address must be the one that it leads to.
      return outward(detail, /^$|^\s*(https?:|www\.)/i.test(textOf(node)) ? detail : textOf(node));
    case "picture":
      return outward(detail, `Image: ${textOf(node) || detail}`);
    case "ol":
      return h("ol", { start: detail }, children.map(build));
    case "thead":
      return h("thead", null, h("tr", null, children.map(build)));
    case "table":
      return h("div.scroll", { tabindex: 0 }, h("table", null, children.map(build)));
    default:
      return h(PLAIN.has(tag) ? tag : "span", null, children.map(build));
  }
}

/**
 * @param {string} code
 * @param {string} label
 */
export function codeBlock(code, label) {
  return h(
    "div.code",
    null,
    h("div.code-head", null, h("span", null, label), copyButton(code)),
    h("pre", { tabindex: 0 }, h("code", null, code)),
  );
}

/** @param {Prose[]} tree */
export const prose = (tree) => h("div.prose", null, tree.map(build));
