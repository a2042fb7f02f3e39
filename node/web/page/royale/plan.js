// Where everything in the town is. Lots fill a square that grows right and down, so its top left corner never moves.

import { recall, remember } from "../lib/storage.js";
/** @import { Bedo, Machine } from "../types.js" */

/** @typedef {{ x: number, y: number }} Point */
/** @typedef {Point & { width: number, height: number }} Box */
/** A desk's point is on the floor, under its Bedo. @typedef {Point & { bedo: Bedo, scale: number }} Desk */
/** @typedef {Point & { angle: number }} Ramp */
/** @typedef {Box & { machine: Machine, office: Box, desks: Desk[] }} Lot */
/**
 * `track` is the box round which the raceway's centre line runs, and `limits` is as far as the visitor can go.
 * @typedef {{ lots: Lot[], parks: Box[], desks: Desk[], town: Box, track: Box, ramps: Ramp[], limits: Box }} Plan
 */

/** From one crossing to the next. */
export const BLOCK = { width: 660, height: 490 };
export const ROAD = 64;
/** The height of an office's back wall. */
export const WALL = 46;
export const DESK = { width: 174, height: 150 };
export const RAMP = 76;
export const TRACK = { width: 130, radius: 260, distance: 200 };

/** @param {Point} a @param {Point} b */
export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

/** @param {number} value @param {number} least @param {number} most */
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** @param {Box} box @param {number} by @returns {Box} */
export function grown({ x, y, width, height }, by) {
  return { x: x - by, y: y - by, width: width + 2 * by, height: height + 2 * by };
}

/** The point of the box that is nearest to a point. @param {Box} box @param {Point} point @returns {Point} */
export function within(box, { x, y }) {
  return { x: clamp(x, box.x, box.x + box.width), y: clamp(y, box.y, box.y + box.height) };
}

/** @param {Box} box @param {Point} point */
export const contains = (box, point) => distance(within(box, point), point) === 0;

/** @param {Box} a @param {Box} b */
export const overlap = (a, b) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

/** @param {Plan} plan @param {Point} point */
export function isOnTrack({ track }, point) {
  const fromCorners = distance(within(grown(track, -TRACK.radius), point), point);
  return Math.abs(fromCorners - TRACK.radius) < TRACK.width / 2;
}

/**
 * Each machine's number, in the order of `machines`. The browser remembers them, and a newcomer gets the lowest
 * that is free.
 * @param {Machine[]} machines
 */
function numbers(machines) {
  const known = recall("lots", /** @type {Record<string, number>} */ ({}));
  const given = new Map(machines.filter(({ id }) => id in known).map(({ id }) => [id, known[id]]));
  const taken = new Set(given.values());
  let free = 0;
  for (const { id } of machines.toSorted((a, b) => Number(b.local) - Number(a.local))) {
    if (given.has(id)) continue;
    while (taken.has(free)) free++;
    given.set(id, free++);
  }
  remember("lots", Object.fromEntries(given));
  return machines.map(({ id }) => Number(given.get(id)));
}

/** The ground between four roads. @param {number} number */
function block(number) {
  const ring = Math.floor(Math.sqrt(number));
  const step = number - ring * ring;
  const [column, row] = step < ring ? [ring, step] : [step - ring, ring];
  return grown({ ...BLOCK, x: column * BLOCK.width, y: row * BLOCK.height }, -ROAD / 2);
}

/** An office has room for six desks. With more Bedos, the desks shrink. @param {Machine} machine @param {Box} box */
function lot(machine, box) {
  const count = Math.max(machine.bedos.length, 1);
  const columns = count === 4 ? 2 : Math.min(count, Math.ceil(Math.sqrt(count * 1.5)));
  const rows = Math.ceil(count / columns);
  const scale = Math.min(1, 3 / columns, 2 / rows);
  const width = Math.max(columns * DESK.width * scale, 236) + 16;
  const height = WALL + rows * DESK.height * scale + 8;
  const office = { x: box.x + (box.width - width) / 2, y: box.y + (box.height - height) / 2 - 6, width, height };
  const desks = machine.bedos.map((bedo, at) => ({
    bedo,
    scale,
    x: office.x + width / 2 + ((at % columns) - (columns - 1) / 2) * DESK.width * scale,
    y: office.y + WALL + (Math.floor(at / columns) + 0.61) * DESK.height * scale,
  }));
  return { ...box, machine, office, desks };
}

/** @param {Machine[]} machines At least one. @returns {Plan} */
export function layOut(machines) {
  const given = numbers(machines);
  const lots = machines.map((machine, at) => lot(machine, block(given[at])));
  const width = Math.max(...lots.map((it) => it.x + it.width)) + ROAD / 2;
  const height = Math.max(...lots.map((it) => it.y + it.height)) + ROAD / 2;
  const town = { x: 0, y: 0, width, height };
  const side = Math.floor(Math.sqrt(Math.max(...given))) + 1;
  const parks = Array.from({ length: side * side }, (_, number) => number)
    .filter((number) => !given.includes(number))
    .map(block)
    .filter((box) => contains(town, box));
  const track = grown(town, TRACK.distance);
  const ramps = [
    { x: Math.max(width / 2, 520), y: track.y, angle: 0 },
    { x: width / 2, y: track.y + track.height, angle: Math.PI },
    { x: track.x, y: height / 2, angle: -Math.PI / 2 },
  ];
  const desks = lots.flatMap((it) => it.desks);
  return { lots, parks, desks, town, track, ramps, limits: grown(track, TRACK.width) };
}

/** Where a lot's path meets the middle of the road. @param {Lot} lot @returns {Point} */
export const gate = ({ x, y, width, height }) => ({ x: x + width / 2, y: y + height + ROAD / 2 });

/** The corners of the way by road from one lot to another. @param {Lot} from @param {Lot} to @returns {Point[]} */
export function route(from, to) {
  const [start, end] = [from, to].map(gate);
  const x = start.x + (end.x < start.x ? -BLOCK.width : BLOCK.width) / 2;
  const crossings = start.y === end.y ? [] : [start, end].map(({ y }) => ({ x, y }));
  return from === to ? [] : [start, ...crossings, end];
}
