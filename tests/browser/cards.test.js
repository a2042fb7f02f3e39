// The cards of an agent, and every way to answer them from the page.

import assert from "node:assert/strict";
import { after, afterEach, before, test } from "node:test";
import { Fleet, approve, press, say } from "./harness.js";
import { editCall, question } from "./orders.js";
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
  await gpu.recruitAsker("writer");
  await fleet.meet();
});
afterEach(() => fleet.closePages());
after(() => fleet.close());

/** @param {Page} page @param {string} text */
const card = (page, text) => page.getByRole("article", { name: /^Card from/ }).filter({ hasText: text });
/** @param {Page} page @param {RegExp} words */
const reply = (page, words) => page.locator(".message:not(.turn) > .said > .prose", { hasText: words });
/** @param {string} words */
const wasPrompted = async (words) => (await gpu.journal()).some(({ prompt }) => prompt.includes(words));

test("an edited pattern spares later cards, until its allowance is ended", async () => {
  const page = await fleet.openGroup(laptop, "Always", "@dev");
  await say(page, "@dev\nask touch one\nask touch two");
  const first = card(page, "touch one");
  await first.getByText("@dev.gpu wants to run a command on gpu").waitFor();
  await press(first, "Always allow…");
  assert.equal(await first.getByLabel("Pattern").inputValue(), (await laptop.ok("approvals")).cards[0].suggestion);
  await first.getByLabel("Pattern").fill("touch 'open");
  await page.keyboard.press("Enter");
  await first.getByRole("alert").waitFor();
  await first.getByLabel("Pattern").fill("touch *");
  await page.keyboard.press("Enter");
  await reply(page, /^allowed\s*allowed$/).waitFor();
  assert.equal(await card(page, "touch two").count(), 0);

  const list = await fleet.openAt(laptop, "/cards");
  const allowance = list.getByRole("listitem").filter({ hasText: "Allows commands like touch *" });
  await press(allowance, "End");
  await allowance.waitFor({ state: "detached" });
  assert.deepEqual((await gpu.ok("allowances")).allowances, []);
  await say(page, "@dev\nask touch three");
  await press(card(page, "touch three"), "Deny");
  await reply(page, /^refused$/).waitFor();
});

test("the reason for a denial reaches the agent, from the card and from /now", async () => {
  const page = await fleet.openGroup(laptop, "Reasons", "@dev");
  await say(page, "@dev\nask touch live");
  await press(card(page, "touch live"), "Deny with a reason…");
  await page.getByLabel("Reason").fill("use the staging copy");
  await page.keyboard.press("Enter");
  await card(page, "touch live").getByText("Reason: use the staging copy").waitFor();
  await page
    .locator(".step", { hasText: /touch live.*denied/ })
    .first()
    .waitFor();
  await page.locator(".turn").waitFor({ state: "detached" });
  assert.ok(await wasPrompted("use the staging copy"));

  await say(page, "@dev\nask touch again");
  await card(page, "touch again").waitFor();
  await say(page, "/now leave it alone");
  await card(page, "touch again").getByText("Reason: leave it alone").waitFor();
  await page.locator(".turn").waitFor({ state: "detached" });
  assert.ok(await wasPrompted("leave it alone"));
});

test("a near miss of a slash command is refused, and an agent's own command is passed on", async () => {
  const page = await fleet.openAt(laptop, "/threads/@dev.gpu");
  for (const miss of ["/stpo", "/re-start"]) {
    await say(page, miss);
    await page
      .getByRole("alert")
      .getByText(miss === "/stpo" ? "/stop" : "/restart")
      .waitFor();
    assert.equal(await page.getByRole("textbox", { name: "Message" }).inputValue(), miss);
  }
  await say(page, "/compact");
  await page.getByText("Passed on to the Bedo.").waitFor();
  await page.locator(".message", { hasText: "/compact" }).waitFor();
  assert.equal(await page.locator(".message", { hasText: "/stpo" }).count(), 0);
});

test("an edit shows as a diff and a plan as text, and one choice allows all edits", async () => {
  const page = await fleet.openGroup(laptop, "Edits", "@writer");
  const calls = [
    { title: "Plan", kind: "switch_mode", rawInput: { plan: "First this,\nthen <i>that</i>." } },
    { ...editCall("a.txt", "old\n", "new\u202e\n"), rawInput: { mode: "0777" } },
    editCall("b.txt", "old\n", "new\n"),
  ];
  await say(page, ["@writer", ...calls.map((call) => `ask ${JSON.stringify(call)}`)].join("\n"));
  const plan = card(page, "wants to carry out a plan");
  assert.equal(await plan.locator(".request").innerText(), "First this,\nthen <i>that</i>.");
  await approve(plan, "Allow");

  const edit = card(page, "wants to edit files");
  assert.equal(await edit.locator(".request").innerText(), "edit a.txt\nmode: 0777");
  assert.deepEqual(await edit.locator("del, ins").allTextContents(), ["-old\n", "+new\\u{202e}\n"]);
  await approve(edit, "Allow all edits in the workspace");
  await reply(page, /^(allowed\s*){3}$/).waitFor();
  assert.equal(await edit.count(), 1);
  assert.equal((await laptop.ok("allowances")).allowances[0].pattern, "edits");
});

test("a question card takes a choice, one's own words and free text", async () => {
  const page = await fleet.openGroup(laptop, "Questions", "@dev");
  const questions = [
    { text: "Which database?", choices: ["SQLite", "Postgres"] },
    { text: "Which port?", choices: ["80", "443"], free_text: true },
    { text: "Anything else?" },
  ];
  await say(page, `@dev\n${question(questions)}`);
  const asked = card(page, "Which database?");
  await asked.getByRole("radio", { name: "443" }).check();
  await asked.getByLabel("Your own words: Which port?").fill("8443");
  await asked.getByLabel("Anything else?").fill("Keep it small");
  await press(asked, "Answer");
  await page.locator("[type=radio][value=SQLite]:focus").waitFor();
  await asked.getByRole("radio", { name: "Postgres" }).check();
  await press(asked, "Answer");
  await asked.getByText("answered", { exact: true }).waitFor();
  assert.deepEqual(await asked.getByRole("definition").allTextContents(), ["Postgres", "8443", "Keep it small"]);
});

test("the cards of a workflow's attempts say that they pick one", async () => {
  const repo = await laptop.repository("shop", { lines: "" });
  for (const id of ["one", "two"]) await gpu.ok(`recruit ${id} -- sh -c`, `echo ${id} > lines; echo Done`);
  const params = ["prompt=Try", "check=true", "bedos=one,two", `repo=${repo}`].flatMap((param) => ["--param", param]);
  const { id } = await laptop.ok("workflow start attempts", ...params);
  const page = await fleet.openAt(laptop, "/cards");
  const second = card(page, "pick attempt 2");
  await second.getByText("Which attempt do you want to keep?").waitFor();
  await approve(second, "Keep this attempt");
  await card(page, "pick attempt 1").getByText("withdrawn").waitFor();
  assert.match((await laptop.ok(`workflow wait ${id}`)).answer, /^Attempt 2, by @two.gpu, was picked/);
});
