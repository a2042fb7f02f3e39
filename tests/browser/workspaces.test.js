// Workspaces on the page: the forms that ask for one, and a thread's diff, apply and close.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import { Fleet, press } from "./harness.js";
/** @import { Page } from "playwright-core" */
/** @import { Machine } from "./harness.js" */

/** @type {Fleet} */
let fleet;
/** The owner's machine, and a member that has the Bedos. @type {Machine} */
let laptop, /** @type {Machine} */ gpu;

before(async () => {
  fleet = await Fleet.create();
  [laptop, gpu] = [await fleet.add("laptop"), await fleet.add("gpu")];
  await gpu.recruitAgent("dev");
  await gpu.ok("project add app", await gpu.repository("app", { "notes.txt": "old\n" }));
  await fleet.meet();
});
afterEach(() => fleet.closePages());
after(() => fleet.close());

/** @param {string} work */
async function handoffForm(work) {
  const page = await fleet.openAt(laptop, "/handoff?to=@dev.gpu");
  await page.getByLabel("The work").fill(work);
  await page.getByLabel("In a project there").selectOption("app");
  return page;
}

/** Gives the agent's prompt, once it has answered. @param {Page} page */
async function handOff(page) {
  await press(page, "Hand off");
  await page.getByRole("article", { name: "Task" }).getByText("completed").waitFor();
  return (await gpu.journal()).at(-1);
}

/** @param {string} id */
async function recruitForm(id) {
  const page = await fleet.openAt(laptop, "/recruit?machine=gpu");
  await page.getByLabel(/^Id/).fill(id);
  await page.getByLabel(/^Project/).selectOption("app");
  await page.getByLabel(/^Loadout/).selectOption("scripted");
  return page;
}

test("a handoff to a project gets a worktree, which is shown, applied and closed from its thread", async () => {
  const page = await handoffForm("Change the notes\nrun echo new > notes.txt\nsay Changed");
  await handOff(page);
  const notes = () => readFile(join(gpu.folder, "app/notes.txt"), "utf8");
  assert.equal(await notes(), "old\n");
  await page.locator(".work").getByText("1 file changed").click();
  await page.locator(".work ins", { hasText: "+new" }).waitFor();

  const [{ branch, port }] = (await laptop.ok("workspaces")).workspaces;
  const bar = page.getByRole("region", { name: "Workspaces" });
  await bar.getByText(`Workspace · ${branch} · port ${port}`).click();
  await bar.getByText("Changes").click();
  await bar.locator("ins", { hasText: "+new" }).waitFor();
  await press(bar, "Apply");
  await bar.getByText(/Applied 1 file to .* on gpu/).waitFor();
  assert.equal(await notes(), "new\n");
  page.once("dialog", (dialog) => dialog.accept());
  await press(bar, "Close");
  await bar.getByRole("button", { name: "Apply" }).waitFor({ state: "detached" });
  assert.deepEqual((await laptop.ok("workspaces")).workspaces, []);
});

test("a handoff can do without a worktree, and can name a loadout for its thread alone", async () => {
  await gpu.ok("config set loadouts.large.harness scripted");
  await gpu.ok("config set loadouts.large.model large");
  const page = await handoffForm("Look\nsay Looked");
  await page.getByLabel("Use a worktree").uncheck();
  await page.getByLabel(/^Loadout/).selectOption("large");
  const turn = await handOff(page);
  assert.deepEqual([turn?.model, turn?.folder], ["large", join(gpu.folder, "app")]);
  await laptop.ok("ask @dev", "say Hello");
  assert.notEqual((await gpu.journal()).at(-1)?.model, "large");
});

test("a Bedo that is recruited with a project works in worktrees", async () => {
  const page = await recruitForm("apart");
  await press(page, "Recruit");
  await page.getByRole("link", { name: "Edit" }).waitFor();
  await laptop.ok("ask @apart", "say Hello");
  assert.equal((await laptop.ok("workspaces")).workspaces[0].bedo, "@apart.gpu");
});

test("a machine whose release has no worktrees still gets its Bedo", async () => {
  const page = await recruitForm("plain");
  // One binary has no older release, so this gives the refusal that the node has for one.
  const error = { code: "INVALID_INPUT", message: "gpu runs bedo 0.1.0, which cannot honour --worktree" };
  await page.route("**/api/manage", (route) =>
    "worktree" in route.request().postDataJSON().action.recruit
      ? route.fulfill({ body: `${JSON.stringify({ error })}\n` })
      : route.continue(),
  );
  await press(page, "Recruit");
  await page.getByRole("link", { name: "Edit" }).waitFor();
  await laptop.ok("ask @plain", "say Hello");
  assert.equal((await gpu.journal()).at(-1)?.folder, join(gpu.folder, "app"));
});

test("a shared port opens with one click, and its page's WebSocket works", async (context) => {
  const page = await handoffForm("Build the site\nsay Built");
  await handOff(page);
  const thread = new URL(page.url()).href.match(/[0-9a-f]{16,}/)?.[0];
  const [{ port }] = (await laptop.ok(`workspaces ${thread}`)).workspaces;
  const site = spawn(process.execPath, [join(import.meta.dirname, "socket-page.js"), port]);
  context.after(() => site.kill());
  await once(site.stdout, "data");

  await gpu.ok(`workspace share ${thread} --title`, "<b>The site</b>");
  const card = page.locator(".card", { hasText: "<b>The site</b>" });
  const [tab] = await Promise.all([page.context().waitForEvent("page"), press(card, "Open")]);
  await tab.getByText("The page got plum").waitFor();
  assert.notEqual(new URL(tab.url()).port, String(port));
  // The tab is the one request that leaves the page's own address.
  assert.deepEqual(fleet.faults.splice(0), [tab.url()]);

  await gpu.ok(`workspace unshare ${thread}`);
  await press(card, "Open");
  await card.getByText("shares no port in that thread").waitFor();
});
