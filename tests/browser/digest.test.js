// The morning after: the digest, and routines with their last run.

import assert from "node:assert/strict";
import { after, afterEach, before, test } from "node:test";
import { Fleet, approve, press, tile } from "./harness.js";
/** @import { Machine } from "./harness.js" */

/** @type {Fleet} */
let fleet;
/** The owner's machine, and a member that has the Bedos. @type {Machine} */
let laptop, /** @type {Machine} */ gpu;

before(async () => {
  fleet = await Fleet.create();
  [laptop, gpu] = [await fleet.add("laptop"), await fleet.add("gpu")];
  await gpu.recruitAgent("dev");
  await fleet.meet();
});
afterEach(() => fleet.closePages());
after(() => fleet.close());

test("the digest fills with cards, failures, finished work, unread threads and usage", async () => {
  const page = await fleet.open(laptop);
  await page.getByRole("link", { name: "Digest" }).click();
  await page.getByText("Nothing needs you").waitFor();
  await laptop.ok("handoff --to @dev --wait", "Doomed work\nsay Trying\nfail");
  await laptop.ok("handoff --to @dev --wait", "Sound work\ncost 1.5\nsay Done");
  await gpu.ok("thread new Overnight --with laptop");
  await gpu.ok("say Overnight Hello");
  await gpu.ok("exec --machine laptop -- echo morning");

  const section = (/** @type {string} */ name) => page.locator("section", { has: page.getByRole("heading", { name }) });
  await section("Did not complete (1)").getByText("overloaded").waitFor();
  await section("Finished (1)").getByRole("link", { name: "Sound work" }).waitFor();
  await section("Unread threads").getByRole("link", { name: "Overnight" }).waitFor();
  await section("Usage").getByRole("row", { name: "@dev.gpu 2 1 1.50 11%" }).waitFor();
  await approve(section("Cards that wait (1)"), "Allow");
  await section("Finished (2)").getByRole("link", { name: "echo morning" }).waitFor();
});

test("a routine shows its last run and that it needs a person, and is paused and resumed", async () => {
  await laptop.ok("routine add @dev nightly --every 1d --goal", "Look around");
  const page = await fleet.openAt(laptop, "/bedos/@dev.gpu");
  await page.getByText("wait for a person to answer a card").waitFor();
  await press(page, "Run now: nightly");
  await page.getByRole("heading", { name: "Desk of" }).waitFor();
  await page.getByRole("link", { name: "Digest" }).click();
  await page.getByText("Last run just now completed").waitFor();

  const isPaused = async () => (await gpu.ok("routines")).routines[0].paused;
  await press(page, "Pause: nightly");
  await tile(await fleet.open(laptop), "gpu")
    .getByText("paused")
    .waitFor();
  assert.equal(await isPaused(), true);
  await press(page, "Resume: nightly");
  await page.getByRole("button", { name: "Pause: nightly" }).waitFor();
  assert.equal(await isPaused(), false);
});

test("a step that failed shows in the digest, although the agent says that all is well", async () => {
  const step = { sessionUpdate: "tool_call", toolCallId: "t", title: "make test", kind: "execute", status: "failed" };
  await laptop.ok("handoff --to @dev --wait", `update ${JSON.stringify(step)}\nsay All pass`);
  const page = await fleet.openAt(laptop, "/digest");
  const turns = page.locator("section", { has: page.getByRole("heading", { name: "Turns with failed steps (1)" }) });
  await turns.getByText("make test").waitFor();
});
