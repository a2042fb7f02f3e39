// A part of a view that can be folded away.

import { h } from "./dom.js";
import { keep, redraw } from "./frame.js";
/** @import { Child } from "./dom.js" */

/**
 * A part that asks the node for nothing until it is opened.
 * @param {string} key
 * @param {Child} label
 * @param {boolean} opensItself
 * @param {() => Child} content
 * @param {() => Child} [whileFolded] What stays in sight below the label instead of the content.
 */
export function fold(key, label, opensItself, content, whileFolded) {
  const state = keep(`fold ${key}`, () => ({ isOpen: false, hasOpened: false }));
  if (opensItself && !state.hasOpened) state.isOpen = state.hasOpened = true;
  const onclick = (/** @type {Event} */ event) => {
    event.preventDefault();
    state.isOpen = !state.isOpen;
    redraw();
  };
  return [
    h("details.fold", { open: state.isOpen }, h("summary", { onclick }, label), state.isOpen && content()),
    !state.isOpen && whileFolded?.(),
  ];
}
