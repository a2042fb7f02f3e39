// Markdown, built element by element from the tree that the node made of it.

import { h } from "./dom.js";
import { copyButton, outward } from "./parts.js";
/** @import { Prose } from "./api.js" */
/** @import { Child } from "./dom.js" */

const PLAIN = new Set(["p", "h3", "blockquote", "ul", "hr", "tr", "th", "td", "em", "strong", "del"]);
/** A bare web address. */
const ADDRESS = /(https?:\/\/[^\s<>]*(?:\(\w+\)|[^\s<>.,:;!?"')\]]))/u;

/** @param {Prose} node @returns {string} */
const textOf = (node) => (typeof node === "string" ? node : node.children.map(textOf).join(""));

/** @param {string} text */
const linked = (text) => text.split(ADDRESS).map((part, at) => (at % 2 ? outward(part, part) : part));

/**
 * A label that looks like another address than the link's is not made a link.
 * @param {string} address
 * @param {string} label
 */
function link(address, label) {
  const misleads = label !== address && /^\s*(https?:|www\.)/i.test(label);
  return misleads ? [label, " (", outward(address, address), ")"] : outward(address, label.trim() ? label : address);
}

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
      return link(detail, textOf(node));
    case "picture":
      return outward(detail, `Image: ${textOf(node) || detail}`);
    case "ol":
      return h("ol", { start: detail }, children.map(build));
    case "li":
      return h("li", /^\d/.test(detail) ? { value: detail } : { "data-bullet": detail }, children.map(build));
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
