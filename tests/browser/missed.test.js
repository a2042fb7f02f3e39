// What the page says when a mention, a /stop or a revocation does not reach all that it might.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Fleet, say } from "./harness.js";
/** @import { Machine } from "./harness.js" */

/** @type {Fleet} */
let fleet;
/** The owner's machine, and a member. @type {Machine} */
let laptop, /** @type {Machine} */ gpu;

before(async () => {
  fleet = await Fleet.create();
  [laptop, gpu] = [await fleet.add("laptop"), await fleet.add("gpu")];
  await gpu.recruitAgent("dev");
  await fleet.meet();
});
after(() => fleet.close());

/** @param {string} title */
async function group(title) {
  const page = await fleet.open(laptop);
  await page.goto(`/threads/${(await laptop.ok("thread new", title, "--with", "@dev")).id}`);
  return page;
}

test("the page marks the mentions that the node takes, and shows whom one missed", async () => {
  const page = await group("Mentions");
  await say(page, "请@dev看一下 _@qa_ `@code` @types/node");
  await page.getByRole("log").getByText("@qa woke nobody").waitFor();
  const marked = page.locator(".message", { hasText: "看一下" }).first().locator(".mention");
  assert.deepEqual(await marked.allTextContents(), ["@dev", "@qa"]);
});

test("a /stop for an offline machine spares the message after it", async () => {
  const page = await group("Stopping");
  await say(page, "@dev\nsay Ready");
  await page.locator(".message", { hasText: "Ready", hasNotText: "say" }).waitFor();
  await gpu.stop();
  await say(page, "/stop");
  await page
    .getByRole("status")
    .getByText(/^Task \w+ .*is (queued|sent)/)
    .waitFor();
  await say(page, "@dev\nsay Answered");
  await page.locator(".message", { hasText: "say Answered" }).waitFor();
  await gpu.start();
  await page.locator(".message", { hasText: "Answered", hasNotText: "say" }).waitFor();
});

test("a slash command finds a Bedo outside the thread, and opens the view of what it is about", async () => {
  await fleet.meet();
  const page = await group("Commands");
  await say(page, "/loadout @chief.laptop");
  await page.getByRole("status").getByText("@chief.laptop runs on").waitFor();
  await say(page, "/fork Second");
  await page.getByRole("heading", { name: "Second" }).waitFor();
  await say(page, "/fleet");
  await page.getByRole("article", { name: "gpu", exact: true }).waitFor();
});

test("a grant that one machine has revoked for itself says where it still holds", async () => {
  await fleet.meet();
  const page = await fleet.open(gpu);
  await page.goto("/access");
  await laptop.ok("grant new --to laptop --allow exec --on-all");
  page.once("dialog", (dialog) => dialog.accept());
  await page.getByRole("button", { name: "Revoke the grant to laptop" }).click();
  await page.getByText("partly revoked").waitFor();
  await page.getByText("only on gpu, and still holds on every other machine").waitFor();
  assert.deepEqual(fleet.faults, []);
});
