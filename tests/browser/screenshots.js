// Saves a picture of every view, wide and narrow, light and dark, in the folder that is named.

import { join } from "node:path";
import { Fleet } from "./harness.js";
import { LOOKS, stage, visit } from "./scene.js";

const [folder = "target/screenshots"] = process.argv.slice(2);
const fleet = await Fleet.create();
try {
  const { laptop, views } = await stage(fleet);
  for (const look of LOOKS) {
    const page = await fleet.open(laptop, look);
    for (const [name, path] of Object.entries(views)) {
      await visit(page, path);
      await page.screenshot({ path: join(folder, `${name}-${look.viewport?.width}-${look.colorScheme}.png`) });
    }
    await page.context().close();
  }
} finally {
  await fleet.close();
}
