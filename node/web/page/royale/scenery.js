// What stands still: the raceway, the roads, the lots and the parks.

import { BLOCK, RAMP, ROAD, TRACK, WALL, contains, gate, grown, overlap } from "./plan.js";
/** @import { Pen } from "./pen.js" */
/** @import { Box, Lot, Plan } from "./plan.js" */

const CHEVRONS = new Path2D("M-20 -22l14 22l-14 22M4 -22l14 22l-14 22");
/** Where trees can stand, in hundredths of a lot's width and height, from the back to the front. */
const GROVE = { x: [20, 84, 7, 94, 13, 87, 7, 78, 20, 92], y: [13, 14, 20, 30, 50, 60, 80, 90, 92, 93] };

/** Every multiple of `step` from one number to another. @param {number} step @param {number} from @param {number} to */
function* multiples(step, from, to) {
  for (let value = Math.ceil(from / step) * step; value <= to; value += step) yield value;
}

/** @param {Pen} pen @param {number} x @param {number} y @param {number} size */
function tree(pen, x, y, size) {
  pen.disc(pen.inks.shade, x + 3, y, size * 0.9, size * 0.3);
  pen.rect(pen.inks.wood, x - 2.5, y - size, 5, size);
  pen.disc(pen.inks.leaf, x, y - size * 1.5, size);
  pen.disc(pen.inks["leaf-light"], x - size * 0.25, y - size * 1.75, size * 0.55);
}

/** @param {Pen} pen @param {Plan} plan */
function raceway(pen, { track, ramps }) {
  const { inks, context } = pen;
  const ring = (by = 0) => {
    const [path, { x, y, width, height }] = [new Path2D(), grown(track, by)];
    path.roundRect(x, y, width, height, TRACK.radius + by);
    return path;
  };
  pen.stroke(inks.paint, TRACK.width + 18, ring());
  for (const side of [-1, 1]) pen.stroke(pen.tones.red, 9, ring(side * (TRACK.width / 2 + 4.5)), [30, 30]);
  pen.stroke(inks.tarmac, TRACK.width, ring());
  const square = TRACK.width / 10;
  for (let at = 0; at < 15; at++) {
    const [column, row] = [at % 3, Math.floor(at / 3) * 2 + ((at % 3) % 2)];
    pen.rect(inks.paint, 320 + column * square, track.y - TRACK.width / 2 + row * square, square, square);
  }
  for (const { x, y, angle } of ramps) {
    pen.at(x, y, () => {
      context.rotate(angle);
      pen.rect(inks.shade, 0, -RAMP / 2, RAMP / 2 + 16, RAMP, 4);
      pen.rect(inks.signal, -RAMP / 2, -RAMP / 2, RAMP, RAMP, 4);
      for (const rise of [0, 1, 2]) pen.rect(inks.shade, -RAMP / 2, -RAMP / 2, 8 + rise * 12, RAMP);
      pen.rect(inks.paint, RAMP / 2 - 5, -RAMP / 2, 5, RAMP, [0, 4, 4, 0]);
      pen.stroke(inks["on-signal"], 6, CHEVRONS);
    });
  }
}

/**
 * Only what is in `sight` is drawn, so a large town costs no more.
 * @param {Pen} pen @param {Plan} plan @param {Box} sight
 */
export function drawGround(pen, plan, sight) {
  const { inks } = pen;
  const { town } = plan;
  const far = { x: sight.x + sight.width, y: sight.y + sight.height };
  if (!contains(town, sight) || !contains(town, far)) {
    pen.box(inks.grass, sight);
    raceway(pen, plan);
    pen.rect(inks.road, 130, -TRACK.distance + TRACK.width / 2, ROAD, TRACK.distance);
    pen.box(inks.road, grown(town, ROAD / 2), 40);
  } else pen.box(inks.road, sight);
  const dashes = (/** @type {number} */ from, /** @type {number} */ to, /** @type {number} */ block) =>
    [...multiples(block / 12, from - 30, to)].filter((it) => it > 0 && Math.round((it % block) / (block / 12)) % 12);
  const [columns, rows] = [Math.min(far.x, town.width), Math.min(far.y, town.height)];
  for (const y of multiples(BLOCK.height, Math.max(sight.y, 0), rows))
    for (const x of dashes(sight.x, columns, BLOCK.width)) pen.rect(inks.marking, x - 11, y - 1.5, 22, 3);
  for (const x of multiples(BLOCK.width, Math.max(sight.x, 0), columns))
    for (const y of dashes(sight.y, rows, BLOCK.height)) pen.rect(inks.marking, x - 1.5, y - 9, 3, 18);
}

/** A pavement round a lawn, with trees round a building. @param {Pen} pen @param {Box} box @param {Box} building */
function garden(pen, box, building) {
  pen.box(pen.inks.pavement, box, 22);
  pen.box(pen.inks.lawn, grown(box, -9), 14);
  for (const at of GROVE.x.keys()) {
    const chance = Math.abs(Math.sin(box.x * 7 + box.y * 3 + at * 11));
    const [x, y] = [box.x + (GROVE.x[at] * box.width) / 100, box.y + (GROVE.y[at] * box.height) / 100];
    const crown = grown({ x, y: y - 22, width: 0, height: 0 }, 27);
    if (chance > 0.45 && !overlap(crown, building)) tree(pen, x, y, 9 + chance * 10);
  }
}

/** Ground that no machine has. @param {Pen} pen @param {Box} box */
export function drawPark(pen, box) {
  const pond = grown(box, -135);
  garden(pen, box, pond);
  pen.box(pen.inks.pavement, grown(pond, 7), [90, 60, 100, 50]);
  pen.box(pen.inks.water, pond, [83, 53, 93, 43]);
}

/** @param {Pen} pen @param {Lot} lot */
export function drawLot(pen, lot) {
  const { inks } = pen;
  const { office, machine } = lot;
  const { x, y, width, height } = office;
  garden(pen, lot, office);
  pen.rect(inks.pavement, gate(lot).x - 24, y + height, 48, lot.y + lot.height - y - height);
  pen.rect(inks.edge, x, y + WALL, width, height - WALL + 6, [0, 0, 10, 10]);
  pen.rect(machine.online ? inks.floor : inks.sunken, x, y + WALL, width, height - WALL, [0, 0, 10, 10]);
  pen.rect(inks.shade, x, y + WALL, width, 6);
  pen.rect(machine.online ? inks.wall : inks.tarmac, x, y, width, WALL);
  pen.rect(machine.local ? inks.signal : inks.edge, x - 6, y - 5, width + 12, 8, 3);
  pen.disc(machine.online ? inks.lit : inks.edge, x + 20, y + 25, 5);
  const word = machine.online ? (machine.local ? "this machine" : "online") : "offline";
  pen.text(inks.paint, machine.name, x + 33, y + 25, { room: width - 125, size: 18, weight: 600 });
  pen.text(inks.paint, word, x + width - 14, y + 26, { room: 80, size: 11.5, align: "right" });
}
