// Every view, wide and light and then narrow and dark, against the rules of accessibility.

import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import { Fleet } from "./harness.js";
import { LOOKS, stage, visit } from "./scene.js";

test("every view is labelled, legible, and no wider than its screen", async (context) => {
  const fleet = await Fleet.create();
  context.after(() => fleet.close());
  const { laptop, views } = await stage(fleet);
  const flaws = [];
  for (const look of [LOOKS[0], LOOKS[3]]) {
    const page = await fleet.open(laptop, look);
    await page.addInitScript(axe.source);
    for (const [name, path] of Object.entries(views)) {
      await visit(page, path);
      const found = await page.evaluate(async () => {
        const { violations } = await /** @type {typeof axe} */ (Reflect.get(window, "axe")).run({ preload: false });
        const spills = [...document.querySelectorAll("html, .view, .scroller")].filter(
          (it) => it.scrollWidth > it.clientWidth,
        );
        return [
          ...violations.map(({ id, nodes }) => `${id} at ${nodes[0].target}`),
          ...spills.map((it) => `${it.className} spills`),
        ];
      });
      flaws.push(...found.map((flaw) => `${name}, ${look.colorScheme}: ${flaw}`));
    }
    await page.context().close();
  }
  assert.deepEqual([...flaws, ...fleet.faults], []);
});
