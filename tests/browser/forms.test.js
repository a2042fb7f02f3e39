// A form does what was asked, once, and loses nothing that was typed into it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { answerDialog, follow, message, press, say, tile } from "./harness.js";
import { fleet, gpu, laptop, mac } from "./office.js";

test("a recruit that waited does not overwrite a Bedo that has taken its id", async () => {
  const page = await fleet.openAt(mac, "/recruit?machine=gpu");
  await page.getByLabel(/^Id/).fill("twin");
  await page.getByLabel(/^Job/).fill("The later one");
  await press(page, "Recruit");
  await page.getByRole("heading", { name: /^recruit @twin/ }).waitFor();
  await gpu.ok("recruit twin --job", "The first one", "--", "true");
  await gpu.ok(`approve ${(await gpu.ok("approvals")).cards[0].id}`);
  await page.getByRole("article", { name: "Task" }).getByText("failed", { exact: true }).waitFor();
  const { bedos } = await gpu.ok("bedos");
  assert.equal(bedos.find((/** @type {{ id: string }} */ { id }) => id === "twin").job, "The first one");
});

test("a slow recruit leaves the person in the view that they have gone to", async () => {
  const page = await fleet.openAt(laptop, "/recruit?machine=gpu");
  const held = new Promise((resolve) => page.route("/api/task.wait", resolve));
  await page.getByLabel(/^Id/).fill("slow");
  await press(page, "Recruit");
  const route = await held;
  await follow(page, "Fleet");
  await route.continue();
  await tile(page, "gpu").getByRole("link", { name: "slow" }).waitFor();
  // The form forgets its draft last of all.
  await page.waitForFunction(() => !localStorage.getItem("form recruit"));
  assert.equal(new URL(page.url()).pathname, "/");
});

test("a form whose machine has been removed recruits nowhere", async () => {
  await fleet.add("spare");
  await fleet.meet();
  const page = await fleet.openAt(laptop, "/recruit?machine=spare");
  await page.getByLabel(/^Id/).fill("stray");
  await fleet.machines.pop()?.stop();
  await laptop.ok("machine remove spare");
  await page.getByText("is not in the fleet").first().waitFor();
  await press(page, "Recruit");
  await page.getByRole("alert").getByText("is not in the fleet").waitFor();
  assert.doesNotMatch(JSON.stringify(await laptop.ok("bedos")), /stray/);
});

test("a Bedo gets an icon, a colour and a kit in its form", async () => {
  await gpu.ok("config set kits.review.mcp.reader cat");
  const page = await fleet.openAt(laptop, "/recruit?machine=gpu");
  await page.getByLabel(/^Id/).fill("owl");
  await page.getByLabel(/^Icon/).fill("🦉");
  await page.getByLabel(/^Colour/).selectOption("teal");
  await page.getByLabel("review").check();
  await press(page, "Recruit");
  await page.locator(".avatar.tone-teal", { hasText: "🦉" }).waitFor();
  await page.getByRole("definition").getByText("review").waitFor();
});

test("a draft outlasts another view and a reload, until it has been sent", async () => {
  const page = await fleet.openAt(laptop, "/new-thread");
  await page.getByLabel(/^Title/).fill("Half a title");
  await page.getByRole("checkbox", { name: "mac", exact: true }).check();
  await follow(page, "Fleet");
  await page.goBack();
  assert.equal(await page.getByLabel(/^Title/).inputValue(), "Half a title");
  await page.reload();
  await page.getByRole("checkbox", { name: "mac", exact: true, checked: true }).waitFor();
  await page.getByLabel(/^Title/).press("Enter");
  await page.getByText("You and mac can read this").waitFor();
  await page.goto("/new-thread");
  assert.equal(await page.getByLabel(/^Title/).inputValue(), "");
});

test("a double click makes one join key, and its command outlasts another view", async () => {
  const page = await fleet.openAt(gpu, "/access");
  const count = async () => (await gpu.ok("invite list")).invites.length;
  const before = await count();
  await press(page, "Make a join key");
  const command = page.locator(".key pre");
  await command.waitFor();
  // The second click comes after the answer to the first, on a clock that stands still.
  await page.reload();
  await page.evaluate(() => (performance.now = () => 0));
  const first = await command.innerText();
  await press(page, "Make a join key");
  await command.filter({ hasNotText: first }).waitFor();
  const second = await command.innerText();
  await press(page, "Make a join key");
  await page.goto("/");
  await follow(page, "Access");
  assert.equal(await command.innerText(), second);
  assert.equal(await count(), before + 2);
});

test("a message whose answer was lost is noticed in any view, and is posted once after a reload", async () => {
  const page = await fleet.openGroup(laptop, "Lossy");
  await page.route("/api/say", (route) => route.fetch().then(() => route.abort()));
  await say(page, "Only once");
  await page.getByText("Not confirmed.").waitFor();
  await follow(page, "Fleet");
  await page.getByRole("alert").getByText("Not sent: 1 message.").waitFor();
  await page.unrouteAll({ behavior: "wait" });
  await page.reload();
  await page.waitForFunction(() => !localStorage.getItem("unsent"));
  const { messages } = await laptop.ok("read Lossy");
  assert.equal(messages.filter((/** @type {{ text: string }} */ { text }) => text === "Only once").length, 1);
});

test("removing yourself from a thread asks first", async () => {
  const page = await fleet.openGroup(laptop, "Staying", "mac");
  await say(page, "Hello");
  await message(page, "Hello").waitFor();
  const question = answerDialog(page, false);
  await say(page, "/remove laptop");
  assert.match(await question, /^Leave this thread\?/);
  await say(page, "Still here");
  await message(page, "Still here").waitFor();
  assert.ok((await laptop.ok("thread export Staying --format json")).thread.participants.includes("laptop"));
});

test("the keyboard moves on to the next card when one is answered", async () => {
  const page = await fleet.openAt(laptop, "/cards");
  const card = (/** @type {string} */ word) => page.getByRole("article").filter({ hasText: `echo ${word}` });
  for (const word of ["first", "second"]) await mac.ok(`exec --machine gpu --detach -- echo ${word}`);
  await card("second").waitFor();
  await card("first").getByRole("button", { name: "Deny", exact: true }).press("Enter");
  await card("first").getByText("denied", { exact: true }).waitFor();
  await card("second").and(page.locator(":focus")).waitFor();
});
