// The page of each of three real nodes, in Chromium. Every wait is for something on the page.

import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import { Fleet, follow, message, press, say, tile } from "./harness.js";
/** @import { Page } from "playwright-core" */
/** @import { Machine } from "./harness.js" */

/** @type {Fleet} */
let fleet;
/** The owner's machine, and two members. @type {Machine} */
let laptop, /** @type {Machine} */ gpu, /** @type {Machine} */ mac;

before(async () => {
  fleet = await Fleet.create();
  [laptop, gpu, mac] = [await fleet.add("laptop"), await fleet.add("gpu"), await fleet.add("mac")];
  await fleet.meet();
});
afterEach(() => fleet.closePages());
after(() => fleet.close());

/** @param {Machine} machine @param {string} path */
const at = (machine, path) => fleet.openAt(machine, path);

/** Gives its path. @param {string} title @param {...string} others */
async function group(title, ...others) {
  const { id } = await laptop.ok("thread new", title, ...others.flatMap((other) => ["--with", other]));
  return `/threads/${id}`;
}

/** Gives a check that the page has not been loaded again since. @param {Page} page */
function watchLoads(page) {
  let loads = 0;
  page.on("load", () => loads++);
  return () => assert.equal(loads, 0);
}

test("a tag, a stopped machine and one that is far behind show without a reload", async () => {
  await group("Backlog", "mac");
  const page = await fleet.open(laptop);
  const wasNotReloaded = watchLoads(page);
  await gpu.ok("tags add cuda");
  await tile(page, "gpu").getByRole("link", { name: "tag cuda" }).click();
  await tile(page, "mac").waitFor({ state: "detached" });
  assert.equal(new URL(page.url()).search, "?tag=cuda");
  await page.getByLabel("Filter by tag").selectOption("");
  await page.getByLabel("Filter the board").fill("@CHIEF.MAC linux");
  await tile(page, "gpu").waitFor({ state: "detached" });

  await mac.stop();
  await tile(page, "mac")
    .getByText(/offline for \d+ s/)
    .waitFor();
  await laptop.sayLines("Backlog", Array(100).fill("more"));
  await tile(page, "mac").getByText("far behind").waitFor();
  await mac.start();
  await tile(page, "mac").getByText("online", { exact: true }).waitFor();
  await tile(page, "mac").getByText("far behind").waitFor({ state: "detached" });
  wasNotReloaded();
  await fleet.meet();
});

test("a tile says how its machine is linked, and when versions differ", async () => {
  const page = await fleet.open(laptop);
  await tile(page, "gpu")
    .getByText(/^direct · (QUIC|TCP)/)
    .waitFor();
  assert.equal(await page.getByText("versions differ").count(), 0);

  // One binary on loopback has no other version and needs no relay, so the node's answer is altered.
  const { machines } = await laptop.ok("fleet");
  /** @type {Record<string, object>} */
  const changes = {
    gpu: { version: "99.0.0", relay: true, link: { kind: "direct", transport: "quic", via: null, rtt_ms: 12.4 } },
    mac: { link: { kind: "relayed", transport: null, via: "gpu", rtt_ms: null } },
  };
  const altered = machines.map((/** @type {{ name: string }} */ machine) => ({ ...machine, ...changes[machine.name] }));
  await page.route("/api/fleet", (route) =>
    route.fulfill({ body: `${JSON.stringify({ ok: { machines: altered } })}\n` }),
  );
  await page.reload();
  await tile(page, "gpu").getByText("versions differ").waitFor();
  assert.deepEqual(await tile(page, "gpu").locator(".badge").allTextContents(), [
    "versions differ",
    "sandbox: up to confined",
    "relay",
  ]);
  assert.deepEqual(await page.locator(".route").allTextContents(), [
    "this machine",
    "direct · QUIC · 12 ms",
    "relayed by gpu",
  ]);
});

test("a message typed on one machine appears on another, and says how far it has got", async () => {
  const thread = await group("Plan", "mac");
  await mac.stop();
  const here = await at(laptop, thread);
  await say(here, "Ship **today**\n```sh\nmake release\n```");
  await message(here, "Ship today").getByText("Only here").waitFor();
  await mac.start();
  await message(here, "Ship today").getByText("Delivered").waitFor();

  const there = await at(mac, "/threads");
  await there.getByRole("link", { name: "Plan 1 unread" }).click();
  assert.equal(await there.locator(".prose strong").textContent(), "today");
  assert.equal(await there.locator(".prose pre").textContent(), "make release\n");
  await there.getByRole("link", { name: "Plan", exact: true }).waitFor();
  const search = await at(laptop, "/search?q=agreed");
  await search.getByText("Nothing found").waitFor();
  await say(there, "Agreed");
  await message(here, "Agreed").waitFor();
  await search.locator("mark", { hasText: "Agreed" }).waitFor();
  await fleet.meet();
});

test("a click approves a card and the task runs; who cannot answer is told who can", async () => {
  const [owner, member] = [await at(laptop, "/cards"), await at(mac, "/cards")];
  const ask = (/** @type {string} */ word) => mac.ok(`exec --machine gpu -- echo ${word}`);
  const [allowed, refused] = [await ask("allowed"), await ask("refused")];
  await owner.waitForFunction(() => document.title.startsWith("(2) "));
  await member.getByText("It must be answered on gpu or laptop.").first().waitFor();
  assert.equal(await member.getByRole("button", { name: "Allow" }).count(), 0);

  const card = (/** @type {string} */ word) => owner.getByRole("article").filter({ hasText: `echo ${word}` });
  await card("allowed").getByRole("button", { name: "Allow", exact: true }).click();
  assert.equal((await mac.ended(allowed.id)).output, "allowed\n");
  await card("allowed").getByText("approved").waitFor();
  await card("refused").getByRole("button", { name: "Deny", exact: true }).click();
  await owner.waitForFunction(() => document.title.startsWith("Cards"));
  assert.equal((await mac.ended(refused.id)).state, "denied");
});

test("a card that has just slid under the pointer is not approved", async () => {
  const page = await at(laptop, "/cards");
  const ask = (/** @type {string} */ word) => mac.ok(`exec --machine gpu --detach -- echo ${word}`);
  const card = (/** @type {string} */ word) => page.getByRole("article").filter({ hasText: `echo ${word}` });
  const allow = (/** @type {string} */ word) => card(word).getByRole("button", { name: "Allow", exact: true });
  const [read, unread] = [await ask("first"), await ask("second")];
  await allow("second").click({ trial: true });
  await allow("first").hover();
  await page.evaluate(() => {
    const now = performance.now();
    performance.now = () => now;
  });
  await mac.ok(`task cancel ${read.id}`);
  await allow("first").waitFor({ state: "detached" });
  await page.mouse.down();
  await page.mouse.up();
  await card("second").getByRole("button", { name: "Deny", exact: true }).click();
  await card("second").getByText("denied").waitFor();
  assert.equal((await mac.ended(unread.id)).state, "denied");
});

test("messages on their way outlast a reload, and a link with a wrong proof signs nobody out", async () => {
  const path = await group("Stalled");
  const page = await at(laptop, path);
  await page.route("**/api/say", () => {});
  for (const text of ["one", "two"]) await say(page, `number ${text}`);
  await page.getByText("Sending 2…").waitFor();
  const other = await page.context().newPage();
  await other.goto("/#proof=wrong");
  await tile(other, "laptop").waitFor();
  await page.unroute("**/api/say");
  await page.reload();
  await message(page, "number two").waitFor();
  const { messages } = await laptop.ok("read Stalled");
  const texts = messages.map((/** @type {{ text: string }} */ { text }) => text);
  assert.deepEqual(
    texts.slice(-3).filter((/** @type {string} */ text) => text.startsWith("number")),
    ["number one", "number two"],
  );
});

test("markup and script links in a message, a name, a status line or a title stay text", async () => {
  const markup = `<script>alert(1)</script><img src=x onerror=alert(2)>`;
  await gpu.ok("recruit odd --name", markup, "--job", markup, "--charter", markup, "--", "cat");
  await gpu.ok("--as odd status-line", `${markup} [go](javascript:alert(3))`);
  const thread = await group(markup, "gpu");
  const links = "[one](javascript:alert(4)) <javascript:alert(5)> ![pixel](http://127.0.0.1:1/p.png)";
  await gpu.ok(`say ${thread.split("/")[2]}`, `${markup}\n\n${links}`);

  const page = await fleet.open(laptop);
  page.on("dialog", (dialog) => fleet.faults.push(dialog.message()) && dialog.dismiss());
  for (const [path, count] of Object.entries({ "/": 2, "/bedos/@odd.gpu": 4, "/search?q=onerror": 2, [thread]: 3 })) {
    await page.goto(path);
    await page
      .getByText(markup)
      .nth(count - 1)
      .waitFor();
    assert.equal(await page.locator("body :is(script, img, [onerror], [href^=javascript i])").count(), 0, path);
  }
  await page.locator(".prose").getByText("[one](javascript:alert(4))").waitFor();
  assert.deepEqual(await page.locator(".prose a").allTextContents(), ["Image: pixel"]);
  await gpu.ok("retire odd");
});

test("a request with no cookie, no proof or a foreign origin is refused", async () => {
  const page = await fleet.open(laptop);
  const { origin } = new URL(page.url());
  const proof = await page.evaluate(() => localStorage.getItem("bedo-proof") ?? "");
  const cookie = (await page.context().cookies()).map(({ name, value }) => `${name}=${value}`).join("; ");
  const status = async (/** @type {Record<string, string>} */ changes) => {
    const headers = { origin, cookie, "bedo-proof": proof, ...changes };
    return (await fetch(`${origin}/api/status`, { method: "POST", headers, body: "null" })).status;
  };
  const statuses = [{}, { cookie: "" }, { "bedo-proof": "" }, { origin: "https://example.com" }].map((it) =>
    status(/** @type {{}} */ (it)),
  );
  assert.deepEqual(await Promise.all(statuses), [200, 401, 401, 403]);

  const stranger = await fleet.browser.newPage();
  assert.equal((await stranger.goto(origin))?.status(), 401);
  await stranger.getByText("bedo web").waitFor();
  await laptop.ok("web --stop");
  await laptop.ok(`web --no-open --port ${new URL(origin).port}`);
  await page.getByText("This browser is signed out").waitFor();
});

test("every tab outlasts a restart of its node, and so does what was typed", async () => {
  const thread = await group("Restart", "gpu");
  const first = await at(laptop, thread);
  // More tabs than a browser allows connections to one host.
  const others = await Promise.all(Array.from({ length: 6 }, () => first.context().newPage()));
  for (const tab of others) await tab.goto(thread);
  const wasNotReloaded = watchLoads(others[5]);

  await laptop.stop();
  await others[5].getByText("This page has no connection to the node.").waitFor();
  await say(others[5], "Written meanwhile");
  await others[5].locator(".composer").getByRole("alert").waitFor();
  await gpu.ok("say Restart Missed");
  await laptop.start();
  await message(others[5], "Missed").waitFor();
  await first.close();
  for (const tab of others) await message(tab, "Written meanwhile").waitFor();
  wasNotReloaded();
  await fleet.meet();
});

test("the menus bring in a Bedo, whose answer streams while its bike turns", async () => {
  await gpu.recruitAgent("trainer");
  const [gate, thread] = [await gpu.gate("gate"), await group("Training", "mac")];
  const [page, third, board] = [await at(laptop, thread), await at(mac, thread), await fleet.open(laptop)];
  await page.getByRole("textbox", { name: "Message" }).pressSequentially("@trai");
  await page.getByRole("option", { name: "@trainer.gpu" }).waitFor();
  await page.keyboard.press("Enter");
  await page.keyboard.insertText("\nsay Epoch **one**\nread gate\nsay Done");
  await page.keyboard.press("Enter");

  for (const reader of [page, third]) await reader.locator(".turn .prose strong", { hasText: "one" }).waitFor();
  await third.reload();
  await third.locator(".turn .prose strong", { hasText: "one" }).waitFor();
  await page.locator(".turn time", { hasText: /^0:\d\d$/ }).waitFor();
  await tile(board, "gpu").getByRole("img", { name: "working" }).waitFor();
  await tile(board, "gpu").getByText("1 running").waitFor();
  await gate.open();
  for (const reader of [page, third]) {
    await reader.locator(".turn").waitFor({ state: "detached" });
    await message(reader, /Epoch one\s+Done/).waitFor();
  }

  await say(page, "/title Tuning");
  await third.getByRole("heading", { name: "Tuning" }).waitFor();
  await say(page, "/status");
  await page
    .getByRole("status")
    .getByText(/@trainer\.gpu +trainer +idle/)
    .waitFor();
  await say(page, "/stop everything");
  await page.getByText("write it as /stop [@BEDO]").waitFor();
  await page.getByRole("textbox", { name: "Message" }).fill("/");
  await page.getByRole("listbox").waitFor();
  const offered = (await page.getByRole("option").locator("strong").allTextContents()).map(
    (usage) => usage.split(" ")[0],
  );
  assert.deepEqual(offered.sort(), (await laptop.ok("say Tuning /help")).answer.match(/^\/\w+/gm).sort());
});

test("a Bedo's handoff links back to the thread that it came from", async () => {
  await laptop.recruitAgent("planner");
  await mac.ok("recruit helper -- echo Helped");
  const page = await at(laptop, await group("Origin", "@planner"));
  await say(page, `@planner\ntool bedos_handoff {"to": "\\u0040helper.mac", "text": "Second step"}`);
  await page.getByRole("log").getByRole("link", { name: "Second step", exact: true }).click();
  await page
    .locator(".notice", { hasText: "Started by @planner.laptop from" })
    .getByRole("link", { name: "Origin" })
    .click();
  await page.getByRole("heading", { name: "Origin" }).waitFor();
});

test("an agent in a terminal has a card, and its mail shows its subject and how far it has got", async () => {
  await gpu.ok("register db");
  const page = await at(laptop, "/bedos/@db.gpu");
  await page.getByText("In a terminal").waitFor();
  const { id, thread } = await laptop.ok("send --to @db.gpu --category BLOCKED --subject Schema", "Which table?");
  await page.goto(`/threads/${thread}`);
  const mail = message(page, /BLOCKED.*Schema.*Which table/);
  await mail.getByText("to @db.gpu · unread").waitFor();
  await mail.getByText("Delivered").waitFor();
  await gpu.ok(`--as db ack ${id}`);
  await mail.getByText("to @db.gpu · acked").waitFor();
});

test("work that is handed off shows its output as it comes, and then its diff", async () => {
  const [gate, repo] = [await gpu.gate("edit"), await laptop.repository("app", { "notes.txt": "old\n" })];
  await gpu.ok("recruit editor -- sh -c", `echo Starting; cat ${gate.path}; echo new > notes.txt`);
  const page = await at(laptop, "/bedos/@editor.gpu");
  // Until the Bedo has loaded, the only such link is the general one, which names no Bedo.
  await page.getByRole("link", { name: "Open desk" }).waitFor();
  await follow(page, "Hand off work");
  await page.getByLabel("The work").fill("Update the notes");
  await page.getByLabel("Or on a checkout here").fill(laptop.folder);
  await press(page, "Hand off");
  await page.getByRole("alert").getByText("is not in a git checkout").waitFor();
  await page.getByLabel("Or on a checkout here").fill(repo);
  await press(page, "Hand off");

  const card = page.getByRole("article", { name: "Task" });
  await card.locator(".output", { hasText: "Starting" }).waitFor();
  await gate.open();
  await card.getByText("1 file changed").click();
  await card.locator(".patch", { hasText: "notes.txt" }).waitFor();
  assert.deepEqual(await card.locator("del, ins").allTextContents(), ["-old\n", "+new\n"]);
});

test("a Bedo is recruited and edited by form, unless the roster declares it", async () => {
  const page = await at(laptop, "/recruit");
  await page.getByLabel(/^Machine/).selectOption("mac");
  await page.getByLabel(/^Id/).fill("scribe");
  await page.getByLabel(/^Instructions/).fill("Write plainly");
  await press(page, "Recruit");
  await follow(page, "Edit");
  assert.equal(await page.getByLabel(/^Instructions/).inputValue(), "Write plainly");
  await page.getByLabel(/^Job/).fill("Keeps the docs");
  await press(page, "Save");
  await page.getByRole("definition").getByText("Keeps the docs").waitFor();
  await mac.ok("routine add @scribe weekly --every 7d --goal Tidy");
  await page.getByText("next in 7 days").waitFor();

  const roster = join(mac.folder, "roster.json");
  await writeFile(roster, JSON.stringify({ bedos: [{ id: "scribe", name: "Declared", job: "From the file" }] }));
  await mac.ok(`config set roster ${roster}`);
  await page.getByText("the roster file declares this Bedo").waitFor();
  assert.equal(await page.getByRole("link", { name: "Edit" }).count(), 0);
  await writeFile(roster, (await readFile(roster, "utf8")).slice(0, -1));
  // `innerText` is what a reader sees, and a path must be shown letter for letter.
  const warning = await page.getByText("the last good roster is in use").innerText();
  assert.ok(warning.startsWith(roster), warning);
});

test("the page makes a key that admits a machine, and revokes a grant", async () => {
  const [page, member] = [await at(laptop, "/access"), await at(mac, "/access")];
  assert.equal(await page.getByLabel(/^Role/).inputValue(), "member");
  await page.getByLabel(/^Whose machine/).selectOption("mine");
  await page.locator("option:checked", { hasText: "Admin" }).waitFor({ state: "attached" });
  await press(member, "Make a join key");
  const command = (await member.locator(".key pre").textContent()) ?? "";
  const visitor = await fleet.add("visitor", command.replace("bedo join ", ""));
  assert.equal((await visitor.ok("status")).machine.role, "guest");
  await (await at(visitor, "/access")).getByText("A guest cannot invite").waitFor();
  await fleet.meet();

  await laptop.ok("grant new --to visitor --allow exec --on gpu");
  page.once("dialog", (dialog) => dialog.accept());
  await press(page, "Revoke the grant to visitor");
  await page.getByText("revoked").waitFor();
  assert.equal((await gpu.ok("grants")).grants[0].state, "revoked");
});

test("a long thread is read from any place, with only a window of it on the page", async () => {
  const page = await at(laptop, await group("Long"));
  await laptop.sayLines(
    "Long",
    Array.from({ length: 1000 }, (_, number) => `line ${number}.`),
  );
  await message(page, "line 999.").waitFor();
  const search = await at(laptop, "/search?q=line+9");
  await search.getByText("The newest 50 that match").waitFor();
  await search.getByRole("link", { name: "Earlier messages" }).click();
  await search.getByText("50 earlier messages").waitFor();
  await search.getByText("line 900.").waitFor();
  await page.getByRole("searchbox").fill("line 500.");
  await page.keyboard.press("Enter");
  await follow(page, "Long");
  await page.locator(".sought", { hasText: "line 500." }).waitFor();

  // Each step puts the first loaded message at the top. It must stay there while earlier ones come in.
  const log = page.getByRole("log");
  for (let first = ""; first !== "line 0.";) {
    const mark = await log.evaluate((scroller) => {
      scroller.scrollTop = 0;
      const row = /** @type {Element} */ (scroller.querySelectorAll(".prose")[1]);
      return {
        text: row.textContent ?? "",
        top: row.getBoundingClientRect().top,
        first: scroller.querySelector(".prose")?.textContent,
      };
    });
    await page.waitForFunction((old) => document.querySelector(".prose")?.textContent !== old, mark.first);
    const box = await page.getByText(mark.text, { exact: true }).boundingBox();
    assert.ok(Math.abs((box?.y ?? NaN) - mark.top) < 2, `${mark.text} moved from ${mark.top} to ${box?.y}`);
    assert.ok((await page.locator(".message").count()) <= 241);
    first = (await page.locator(".prose").first().textContent()) ?? "";
  }
  await press(page, "Latest");
  await message(page, "line 999.").waitFor();
  await log.press("Home");
  await message(page, "line 0.").waitFor();
});

test("a thread is reached and written to by keyboard alone", async () => {
  await mac.ok("recruit parrot -- echo Squawk");
  const page = await fleet.open(mac);
  const tabTo = async (/** @type {string} */ name) => {
    const link = page.getByRole("link", { name, exact: true });
    for (let presses = 0; !(await link.evaluate((element) => element === document.activeElement)); presses++) {
      assert.ok(presses < 40, `Tab does not reach ${name}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  await page.keyboard.type("/parrot");
  await tabTo("parrot");
  await tabTo("Message");
  await page.locator("textarea:focus").waitFor();
  await page.keyboard.type("Hello\n");
  await message(page, "Squawk").waitFor();
});

test("a machine in WSL has an icon of its own, and is still found as Linux", async () => {
  const page = await at(laptop, "/");
  await page.route("**/api/fleet", async (route) => {
    const response = await route.fetch();
    const answer = await response.json();
    for (const machine of answer.ok.machines) machine.wsl = machine.name === "gpu";
    await route.fulfill({ response, body: `${JSON.stringify(answer)}\n` });
  });
  await page.goto(new URL("/?platform=linux", page.url()).href);
  await tile(page, "gpu").getByText("Linux on Windows").waitFor();
  const drawing = (/** @type {string} */ name) => tile(page, name).locator(".platform path").getAttribute("d");
  assert.notEqual(await drawing("gpu"), await drawing("laptop"));
});
