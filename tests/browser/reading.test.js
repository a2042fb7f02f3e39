// Nothing that was written or printed is lost or hidden from its reader.

import assert from "node:assert/strict";
import { test } from "node:test";
import { follow, message, press, say } from "./harness.js";
import { fleet, gpu, laptop, mac } from "./office.js";

/** @param {string} title @returns {Promise<number>} */
const unreadIn = async (title) =>
  (await laptop.ok("threads")).threads.find((/** @type {{ title: string }} */ it) => it.title === title).unread;

test("a progress bar on one stream does not push out the other's last line", async () => {
  const bar = `for i in $(seq 1000); do printf '\\rstep %s of 1000, with a long way still to go' $i; done`;
  for (const script of [`echo 'the disk is full'; ${bar} >&2`, `echo 'the disk is full' >&2; ${bar}`]) {
    const { id } = await laptop.ok("exec --machine gpu -- sh -c", `${script}; exit 1`);
    const page = await fleet.openAt(laptop, `/tasks/${id}`);
    await page.locator(".output", { hasText: "step 1000 of" }).waitFor();
    assert.match(await page.locator(".output").innerText(), /the disk is full/);
    assert.doesNotMatch(await page.locator(".output").innerText(), /step 999 of/);
  }
});

test("the streams keep their order, and a long log opens at its end", async () => {
  const gates = [await gpu.gate("one"), await gpu.gate("two")];
  const script = `seq 200000; cat ${gates[0].path}; echo warned >&2; cat ${gates[1].path}; echo ended`;
  const { id } = await laptop.ok("exec --machine gpu --detach -- sh -c", script);
  const page = await fleet.openAt(laptop, `/tasks/${id}`);
  const output = page.locator(".output");
  for (const [at, line] of ["200000", "warned"].entries()) {
    await output.filter({ hasText: line }).waitFor();
    await gates[at].open();
  }
  await laptop.ok(`task wait ${id}`);
  await page.reload();
  await output.filter({ hasText: /199999\n200000\nwarned\nended\n$/ }).waitFor();
  const { length } = await output.innerText();
  assert.ok(length < 300_000, `${length} characters were loaded`);
  await press(page, "Earlier output");
  await page.waitForFunction(
    (length) => (document.querySelector(".output")?.textContent?.length ?? 0) > length,
    length,
  );
});

test("a thread opens at a message that was written offline, and only what was shown counts as read", async () => {
  const { id } = await laptop.ok("thread new Late --with mac");
  await laptop.ok("say Late Start");
  await (await fleet.openAt(mac, `/threads/${id}`)).locator(".message", { hasText: "Start" }).waitFor();
  await Promise.all([laptop.stop(), gpu.stop()]);
  await mac.ok("say Late", "Written offline");
  await mac.stop();
  await Promise.all([laptop.start(), gpu.start()]);
  for (const text of ["Meanwhile", "And then"]) await laptop.ok("say Late", text);
  await laptop.sayLines(
    "Late",
    Array.from({ length: 150 }, (_, number) => `mine ${number}.`),
  );
  await mac.start();
  await fleet.meet();
  await (await fleet.openAt(mac, "/search?q=mine+149")).locator("mark").first().waitFor();
  await mac.ok("say Late", "Written afterwards");

  const page = await fleet.openAt(laptop, "/threads");
  await follow(page, "Late 2 unread");
  await page.locator(".day.new + .message", { hasText: "Written offline" }).waitFor();
  await page.getByRole("link", { name: "Late 1 unread" }).waitFor();
  assert.equal(await unreadIn("Late"), 1);
  await press(page, "1 unread message");
  await message(page, "Written afterwards").waitFor();
  await page.getByRole("link", { name: "Late", exact: true }).waitFor();
  assert.equal(await unreadIn("Late"), 0);
});

test("Markdown drops nothing that was typed, and each message has a raw view and Copy", async () => {
  const page = await fleet.openGroup(laptop, "Typed");
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  const lines = [
    "rm build/*.o src/*.o",
    "pkg/__init__.py",
    String.raw`\\server\share\.config`,
    "[FAIL]: test_sync",
    "[the file](src/main.rs)",
    "https://example.com/a_b_c/_d_",
  ];
  for (const line of lines) await say(page, line);
  await say(page, "| Command |\n| --- |\n| `ls | wc` |");
  await page.locator(".prose td code").waitFor();
  assert.deepEqual((await page.locator(".prose").allInnerTexts()).slice(0, -1), lines);
  assert.equal(await page.locator(".prose a").getAttribute("href"), lines.at(-1));
  assert.equal(await page.locator(".prose td code").innerText(), "ls | wc");

  await say(page, "A **bold** word");
  const bold = message(page, "bold");
  await bold.hover();
  await press(bold, "Raw text");
  await bold.getByText("A **bold** word").waitFor();
  await press(bold, "Copy the message");
  await bold.getByRole("button", { name: "Copied" }).waitFor();
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), "A **bold** word");
});

test("a person's name and Enter mention that person, and wake no Bedo", async () => {
  const page = await fleet.openGroup(laptop, "People", "mac");
  const other = await fleet.open(mac, { permissions: ["notifications"] });
  await mac.ok("tags add listening");
  await other.getByRole("link", { name: "tag listening" }).waitFor();
  // A browser with no screen shows no notification, so the page's request for one is noted instead.
  await other.evaluate(() => {
    const noting = {
      construct: (/** @type {unknown} */ _, /** @type {string[]} */ [title]) =>
        Object.assign(document.body.dataset, { told: title }),
    };
    window.Notification = new Proxy(Notification, /** @type {ProxyHandler<typeof Notification>} */ (noting));
  });
  await page.getByRole("textbox", { name: "Message" }).pressSequentially("Over to you @mac");
  await page.getByRole("option", { name: "A person: mac" }).waitFor();
  await page.keyboard.press("Enter");
  await message(page, "Over to you").waitFor();
  assert.equal((await laptop.ok("read People")).messages.at(-1).text, "Over to you @mac");
  await other.locator("body[data-told='laptop mentioned you']").waitFor();
});

test("tasks are paged, and titled by their first line", async () => {
  await mac.ok("recruit worker -- true");
  await mac.ok("handoff --to @worker --wait", "The oldest\nand its second line");
  for (let count = 0; count < 50; count++) await mac.ok("exec --machine mac -- true");
  const page = await fleet.openAt(mac, "/tasks");
  await follow(page, "Earlier tasks");
  await follow(page, "The oldest");
  await page.getByRole("heading", { name: "The oldest", exact: true }).waitFor();
  await page.locator(".charter", { hasText: "and its second line" }).waitFor();
});

test("a long lock file does not hide the other files of a diff", async () => {
  const repo = await laptop.repository("app", { "main.rs": "old\n" });
  const script = "seq 400000 > Cargo.lock; echo new > main.rs";
  const { id } = await laptop.ok(`exec --machine gpu --repo ${repo} -- sh -c`, script);
  const page = await fleet.openAt(laptop, `/tasks/${id}`);
  await page.locator(".patch", { hasText: "main.rs" }).locator("ins", { hasText: "+new" }).waitFor();
  await page
    .locator(".patch", { hasText: "Cargo.lock" })
    .getByRole("button", { name: /more lines/ })
    .waitFor();
});

test("threads are listed by activity with a time and a preview, and being added is not unread", async () => {
  for (const title of ["Older", "Newer"]) await mac.ok(`thread new ${title} --with laptop`);
  const page = await fleet.openAt(laptop, "/threads");
  await page.getByRole("link", { name: "Newer", exact: true }).waitFor();
  await mac.ok("say Older", "The latest word");
  const first = page.locator("li:has(.preview)").first();
  await first.getByRole("link", { name: "Older 1 unread" }).waitFor();
  await first.getByText("mac: The latest word").waitFor();
  assert.equal(await first.locator("time").innerText(), "now");
});
