// Files that are chosen, pasted or dropped on the page, and how another machine's page shows them.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFile, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import { Fleet, press, say } from "./harness.js";
import { DOT } from "./orders.js";
/** @import { Locator, Page } from "playwright-core" */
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

/** @param {string} name @param {string | Buffer} content */
const file = (name, content) => ({ name, mimeType: "application/octet-stream", buffer: Buffer.from(content) });

/** @param {Page} page @param {Parameters<import("playwright-core").FileChooser["setFiles"]>[0]} files */
async function choose(page, files) {
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), press(page, "Attach files")]);
  await chooser.setFiles(files);
}

/** @param {Locator} target @param {"paste" | "drop"} how @param {string} name @param {string | Buffer} content */
const give = (target, how, name, content) =>
  target.evaluate(
    (element, { how, name, bytes }) => {
      const data = new DataTransfer();
      data.items.add(new File([new Uint8Array(bytes)], name));
      const terms = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
      element.dispatchEvent(how === "paste" ? new ClipboardEvent(how, terms) : new DragEvent(how, terms));
    },
    { how, name, bytes: [...Buffer.from(content)] },
  );

/** The names of the files on each message that has any. @param {string} thread */
async function attached(thread) {
  /** @type {{ messages: { attachments?: { name: string }[] }[] }} */
  const { messages } = await laptop.ok("read", thread);
  return messages.flatMap(({ attachments }) => (attachments ? [attachments.map(({ name }) => name)] : []));
}

test("a picture shows in place on another machine, and all else is only a download", async () => {
  const page = await fleet.openGroup(laptop, "Files", "gpu");
  const large = randomBytes((5 << 20) + 1);
  const drawing = `<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>`;
  await give(page.getByRole("textbox", { name: "Message" }), "paste", "shot.png", DOT);
  await give(page.getByRole("log"), "drop", "drawing.png", drawing);
  await choose(page, [
    file("page.html", "<html><script>alert(2)</script>"),
    file("empty", ""),
    file("large.bin", large),
  ]);
  await say(page, "See these");

  const there = await fleet.openAt(gpu, new URL(page.url()).pathname);
  await there.waitForFunction(() => document.querySelector("img")?.naturalWidth === 1);
  assert.deepEqual(await attached("Files"), [["shot.png", "drawing.png", "page.html", "empty", "large.bin"]]);
  assert.equal(await there.locator(".picture").count(), 1);
  for (const { name, buffer } of [file("large.bin", large), file("drawing.png", drawing), file("empty", "")]) {
    const [download] = await Promise.all([there.waitForEvent("download"), there.getByRole("button", { name }).click()]);
    assert.equal(download.suggestedFilename(), name);
    assert.ok(buffer.equals(await readFile(await download.path())), name);
  }
});

test("a file that is too large or one too many is refused, and the others outlast a reload", async () => {
  const page = await fleet.openGroup(laptop, "Limits");
  const huge = join(laptop.folder, "huge.bin");
  await writeFile(huge, "");
  await truncate(huge, (64 << 20) + 1);
  await choose(page, huge);
  await page.getByRole("alert").getByText("up to 64 MiB").waitFor();
  await choose(
    page,
    Array.from({ length: 17 }, (_, number) => file(`${number}.txt`, "four")),
  );
  await page.getByRole("alert").getByText("16.txt was not attached").waitFor();
  await page.getByText("4 B").nth(15).waitFor();
  await page.reload();
  await press(page, "Remove 0.txt");
  await press(page, "Send");
  await page.getByRole("list", { name: "Attachments" }).waitFor();
  assert.deepEqual(await attached("Limits"), [Array.from({ length: 15 }, (_, number) => `${number + 1}.txt`)]);
});

test("a message is not sent without a file whose upload failed, and keeps its files if it is refused", async () => {
  const page = await fleet.openGroup(laptop, "Failing");
  await page.route("**/api/attachment.piece", (route) => route.abort(), { times: 1 });
  await choose(page, [file("notes.txt", "words")]);
  await say(page, "With notes");
  await page.getByRole("alert").getByText("Nothing was sent").waitFor();
  await choose(page, [file("notes.txt", "words")]);
  const error = { code: "DISK_FULL", message: "the disk is full", hint: "make room" };
  await page.route("**/api/say", (route) => route.fulfill({ body: `${JSON.stringify({ error })}\n` }), { times: 1 });
  await press(page, "Send");
  await page.getByRole("alert").getByText("the disk is full").waitFor();
  await press(page, "Edit");
  await press(page, "Send");
  await page.locator(".message", { hasText: "With notes" }).waitFor();
  assert.deepEqual(await attached("Failing"), [["notes.txt"]]);
});

test("a file that is dropped on the handoff form reaches the agent", async () => {
  const page = await fleet.openAt(laptop, "/handoff?to=@dev.gpu");
  await page.getByLabel("The work").fill("Read the log\nsay Read");
  await give(page.getByLabel("The work"), "drop", "build.log", "it broke");
  await press(page, "Hand off");
  await page.getByRole("list", { name: "Attachments" }).getByText("build.log").waitFor();
  await page.getByRole("article", { name: "Task" }).getByText("completed").waitFor();
  assert.match((await gpu.journal()).at(-1)?.prompt ?? "", /build\.log/);
});
