// The fleet of a test file that imports this: two machines of the owner, and a colleague's.

import { after, afterEach, before } from "node:test";
import { Fleet } from "./harness.js";
/** @import { Machine } from "./harness.js" */

/** @type {Fleet} */
export let fleet;
/** The owner's. @type {Machine} */
export let laptop;
/** The owner's too. @type {Machine} */
export let gpu;
/** The colleague's. @type {Machine} */
export let mac;

before(async () => {
  fleet = await Fleet.create();
  laptop = await fleet.add("laptop");
  gpu = await fleet.add("gpu", "invite --mine");
  mac = await fleet.add("mac");
  await fleet.meet();
});
afterEach(() => fleet.closePages());
after(() => fleet.close());
