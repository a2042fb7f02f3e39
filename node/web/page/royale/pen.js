// Shapes and text on a canvas, in the colours that the style sheet gives the town.

import { COLOURS } from "../lib/parts.js";
/** @import { Box } from "./plan.js" */

const INKS = /** @type {const} */ ([
  ...["panel", "sunken", "edge", "ink", "soft", "signal", "on-signal", "link", "wait", "wait-wash"],
  ...["grass", "lawn", "leaf", "leaf-light", "water", "road", "marking", "pavement", "tarmac", "paint"],
  ...["floor", "wood", "wall", "shade", "lit"],
]);
/** @typedef {(typeof INKS)[number]} Ink */

const letters = new Intl.Segmenter();
/** How many lines it remembers the fit of, which is far more than one screen shows. */
const MAX_FITTED = 5000;

export class Pen {
  inks = /** @type {Record<Ink, string>} */ ({});
  /** The Bedos' colours, by name. @type {Record<string, string>} */
  tones = {};
  #family = "";
  /** @type {Map<string, { line: string, width: number }>} */
  #fitted = new Map();

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
  }

  /** A canvas cannot read a variable of CSS, so each is given to its element as a colour, and read back. */
  readColours() {
    const { canvas } = this.context;
    const read = (/** @type {string} */ name, tone = "") => {
      canvas.className = tone && `tone-${tone}`;
      canvas.style.color = `var(--${name})`;
      return getComputedStyle(canvas).color;
    };
    for (const tone of COLOURS) this.tones[tone] = read("coat", tone);
    for (const name of INKS) this.inks[name] = read(name);
    this.#family = getComputedStyle(canvas).fontFamily;
  }

  /** Runs `draw` with the origin at a point. @param {number} x @param {number} y @param {() => void} draw */
  at(x, y, draw) {
    this.context.save();
    this.context.translate(x, y);
    draw();
    this.context.restore();
  }

  /** @param {string} colour @param {Box} box @param {number | number[]} [radius] */
  box(colour, { x, y, width, height }, radius) {
    this.rect(colour, x, y, width, height, radius);
  }

  /**
   * @param {string} colour
   * @param {number} x @param {number} y @param {number} width @param {number} height
   * @param {number | number[]} [radius]
   */
  rect(colour, x, y, width, height, radius) {
    this.context.fillStyle = colour;
    if (!radius) return this.context.fillRect(x, y, width, height);
    this.context.beginPath();
    this.context.roundRect(x, y, width, height, radius);
    this.context.fill();
  }

  /** @param {string} colour @param {number} x @param {number} y @param {number} radius */
  disc(colour, x, y, radius, upright = radius) {
    this.context.fillStyle = colour;
    this.context.beginPath();
    this.context.ellipse(x, y, radius, upright, 0, 0, 2 * Math.PI);
    this.context.fill();
  }

  /** @param {string} colour @param {number} width @param {Path2D} path @param {number[]} [dashes] */
  stroke(colour, width, path, dashes = []) {
    const lineCap = dashes.length ? "butt" : "round";
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width, lineCap, lineJoin: "round" });
    this.context.setLineDash(dashes);
    this.context.stroke(path);
  }

  /** @param {string} colour @param {number} width @param {...number[]} points Each is an x and a y. */
  line(colour, width, ...points) {
    const path = new Path2D();
    for (const [x, y] of points) path.lineTo(x, y);
    this.stroke(colour, width, path);
  }

  /** @param {string} colour @param {Path2D} path */
  fill(colour, path) {
    this.context.fillStyle = colour;
    this.context.fill(path);
  }

  /**
   * Writes one line, which ends in an ellipsis if it is wider than `room`, and returns its width.
   * @param {string} colour @param {string} text @param {number} x @param {number} y
   * @param {{ room: number, size: number, weight?: number, align?: CanvasTextAlign }} style
   */
  text(colour, text, x, y, { room, size, weight = 400, align = "left" }) {
    const font = `${weight} ${size}px ${this.#family}`;
    Object.assign(this.context, { font, fillStyle: colour, textAlign: align, textBaseline: "middle" });
    const key = `${font} ${room} ${text}`;
    if (this.#fitted.size > MAX_FITTED) this.#fitted.clear();
    const fitted = this.#fitted.get(key) ?? this.#fit(text, room);
    this.#fitted.set(key, fitted);
    // The marks round it let a line take the direction of its own script.
    this.context.fillText(`\u2068${fitted.line}\u2069`, x, y);
    return fitted.width;
  }

  /** @param {string} text @param {number} room */
  #fit(text, room) {
    const measured = (/** @type {string} */ line) => ({ line, width: this.context.measureText(line).width });
    if (measured(text).width <= room) return measured(text);
    const cuts = Array.from(letters.segment(text), ({ index }) => `${text.slice(0, index).trimEnd()}…`);
    const firstTooWide = cuts.findIndex((line) => measured(line).width > room);
    return measured(cuts.at(firstTooWide < 0 ? -1 : Math.max(firstTooWide - 1, 0)) ?? "");
  }
}
