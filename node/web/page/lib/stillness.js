// Guarding a button against a click that was meant for whatever was there before.

import { redraw } from "./frame.js";

const SETTLE_MS = 800;

/** Whether an element has kept its place for a while. An asker can time a card to slide under the pointer. */
export class Stillness {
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

  /** The property `around` for the element. */
  around = (/** @type {Element} */ element, /** @type {() => void} */ fill) => {
    fill();
    this.look(element);
  };

  dispose() {
    clearInterval(this.#timer);
  }
}
