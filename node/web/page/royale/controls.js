// The keys, the mouse and touch. Keys count only while the canvas has the focus, so the rest of the page keeps them.

import { distance } from "./plan.js";
/** @import { Point } from "./plan.js" */
/** @import { Stage } from "./stage.js" */

/** Keys by their place, so that W, A, S and D form a cross on any keyboard. */
const KEYS = {
  up: ["ArrowUp", "KeyW"],
  down: ["ArrowDown", "KeyS"],
  left: ["ArrowLeft", "KeyA"],
  right: ["ArrowRight", "KeyD"],
};
/** A pointer that moves by more pixels than this is dragged, and the visitor follows it until it is lifted. */
const TAP_SLACK = 12;
export const ZOOM_STEP = 1.3;

export class Controls {
  /** @type {Set<string>} */
  #held = new Set();
  /** Where the pointer went down, and where it is dragged to, on the canvas. @type {{ start?: Point, drag?: Point }} */
  #pointer = {};
  #stage;

  /** @param {HTMLCanvasElement} canvas @param {Stage} stage */
  constructor(canvas, stage) {
    this.#stage = stage;
    const pointOf = (/** @type {MouseEvent} */ event) => ({ x: event.offsetX, y: event.offsetY });
    canvas.onkeydown = (event) => this.#press(event);
    canvas.onkeyup = ({ code }) => this.#held.delete(code);
    canvas.onblur = () => this.#held.clear();
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointer = event.button === 0 ? { start: pointOf(event) } : {};
    };
    canvas.onpointermove = (event) => {
      const { start, drag } = this.#pointer;
      if (!start || (!drag && distance(start, pointOf(event)) < TAP_SLACK)) return;
      this.#pointer.drag = pointOf(event);
      stage.wake();
    };
    canvas.onpointercancel = () => (this.#pointer = {});
    canvas.onclick = (event) => {
      if (!this.#pointer.drag) stage.town.tap(stage.toTown(pointOf(event)));
      this.#pointer = {};
      stage.wake();
    };
    // A finger that was dragged gives no click.
    canvas.onpointerup = ({ pointerType }) => {
      if (pointerType !== "mouse" && this.#pointer.drag) this.#pointer = {};
    };
    // A pinch on a touchpad arrives as a wheel with Control held. The plain wheel scrolls the page.
    canvas.onwheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      stage.zoomBy(1.05 ** -Math.sign(event.deltaY));
    };
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { town } = this.#stage;
    const key = event.key.toLowerCase();
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.repeat && ["e", "enter", " "].includes(key)) return event.preventDefault();
    if (Object.values(KEYS).flat().includes(event.code)) this.#held.add(event.code);
    else if (key === "+" || key === "=") this.#stage.zoomBy(ZOOM_STEP);
    else if (key === "-") this.#stage.zoomBy(1 / ZOOM_STEP);
    else if (key === "e" || key === "enter") town.use();
    else if (key === " ") town.throwBall();
    else return;
    event.preventDefault();
    this.#stage.wake();
  }

  /** The direction of a dragged pointer from the visitor, or else of the keys. @returns {Point | undefined} */
  steer() {
    const { visitor } = this.#stage.town;
    const drag = this.#pointer.drag && this.#stage.toTown(this.#pointer.drag);
    if (drag && distance(drag, visitor) > TAP_SLACK) return { x: drag.x - visitor.x, y: drag.y - visitor.y };
    const held = (/** @type {string[]} */ codes) => Number(codes.some((code) => this.#held.has(code)));
    const [x, y] = [held(KEYS.right) - held(KEYS.left), held(KEYS.down) - held(KEYS.up)];
    return x || y ? { x, y } : undefined;
  }
}
