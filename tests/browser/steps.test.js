// An agent's steps on the page: while its turn runs, after it, and while its machine is away.

import assert from "node:assert/strict";
import { after, afterEach, before, test } from "node:test";
import { Fleet, approve, say, tile } from "./harness.js";
import { command, edit, plan, started, usage } from "./orders.js";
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

test("a failing command shows while the turn runs, and stays in sight under the claim that all pass", async () => {
  await fleet.add("mac");
  await fleet.meet();
  const gate = await gpu.gate("gate");
  const page = await fleet.openGroup(laptop, "Tests", "@dev", "mac");
  const third = await fleet.openAt(fleet.machines[2], new URL(page.url()).pathname);
  const orders = [
    plan({ Reproduce: "completed", Mend: "in_progress" }),
    command("make test", 2, "one\ntwo\nthree\n\u001b[31m1 failed\u001b[0m <b>x</b>"),
    "read gate",
    "say Mending **now**",
    edit("a.sql", "-- old\n", "++ new\n"),
    started("make again"),
    "read gate2",
    usage(50, 200, 0.25),
    "say All pass",
  ];
  const second = await gpu.gate("gate2");
  await say(page, ["@dev", ...orders].join("\n"));
  for (const reader of [page, third]) {
    await reader.locator(".turn .step", { hasText: /make test.*exit 2.*failed/ }).waitFor();
    assert.equal(await reader.locator(".turn .step .output").textContent(), "two\nthree\n1 failed <b>x</b>");
  }
  await page.locator(".turn summary", { hasText: "1 action" }).click();
  await page.locator(".turn .output", { hasText: "one" }).waitFor();
  await gate.open();
  for (const reader of [page, third]) await reader.locator(".turn .step", { hasText: /make again.*running/ }).waitFor();
  await second.open();

  for (const reader of [page, third]) await reader.locator(".turn").waitFor({ state: "detached" });
  await page.reload();
  const work = page.locator(".message", { hasText: "All pass" }).locator(".work");
  await work.getByText(/1 failed <b>/).waitFor();
  assert.match(
    await work.locator("summary").innerText(),
    /^3 actions · 2 failed or denied · 50 tokens · cost 0.25 · context 25% full$/,
  );
  await work.locator("summary").click();
  const steps = work.getByRole("list", { name: "Steps", exact: true }).locator("> li");
  await steps.first().waitFor();
  assert.deepEqual(await steps.evaluateAll((rows) => rows.map((row) => row.classList[1])), [
    "is-plan",
    "is-command",
    "is-text",
    "is-edit",
    "is-command",
    "is-text",
  ]);
  assert.deepEqual(await work.locator(".plan li").allTextContents(), ["done: Reproduce", "under way: Mend"]);
  assert.deepEqual(await work.locator("del, ins").allTextContents(), ["--- old\n", "+++ new\n"]);
  assert.equal(await work.locator(".prose strong").textContent(), "now");
  assert.equal(await work.getByText("running").count(), 0);

  await page.goto("/bedos/@dev.gpu");
  await page.getByText("1 turn · 50 tokens · cost 0.25 · context 25% full").waitFor();
});

test("a turn that crashes keeps its steps in the thread", async () => {
  const page = await fleet.openGroup(laptop, "Crash", "@dev");
  await say(page, ["@dev", command("make big", 137, "Killed"), "crash"].join("\n"));
  await page.getByRole("log").getByText("out of memory").waitFor();
  await page.locator(".turn").waitFor({ state: "detached" });
  await page.locator(".step", { hasText: /make big.*exit 137/ }).waitFor();
});

test("a Bedo that a card holds up shows as waiting, on the board and in its thread", async () => {
  const [page, board] = [await fleet.openGroup(laptop, "Held", "@dev"), await fleet.open(laptop)];
  await say(page, "@dev\nask touch held");
  await page.locator(".turn .byline").getByText("waiting").waitFor();
  await tile(board, "gpu").getByText("waiting").waitFor();
  for (const reader of [page, board]) assert.equal(await reader.getByRole("img", { name: "working" }).count(), 0);
  await approve(page, "Allow");
  await tile(board, "gpu").getByText("waiting").waitFor({ state: "detached" });
});

test("a task card leads to the whole session, which says when it is only the short form", async () => {
  const { thread } = await laptop.ok("handoff --to @dev --wait", `First\n${command("echo first", 0, "first")}`);
  await laptop.wake(thread, `@dev\n${command("echo second", 0, "second")}\nsay Done`);
  const page = await fleet.openAt(laptop, `/threads/${thread}`);
  await page.getByRole("article", { name: "Task" }).getByRole("link", { name: "Whole session" }).click();
  await page.getByRole("heading", { name: "Session of @dev.gpu" }).waitFor();
  await page.getByRole("article", { name: "Turn 1" }).getByText("echo first").waitFor();
  await page.getByRole("article", { name: "Turn 2" }).getByText("echo second").waitFor();

  await gpu.stop();
  await page.reload();
  const turn = page.getByRole("article", { name: "Turn 2" });
  await turn.getByText("gpu is out of reach, so this is the short form").waitFor();
  await turn.getByText("echo second").waitFor();
  await gpu.start();
  await turn.getByText("short form").waitFor({ state: "detached" });
});
