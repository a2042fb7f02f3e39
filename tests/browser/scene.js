// A fleet with something in every view, for the screenshots and the check of accessibility.

import { appendFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { stageCrew } from "./forge.js";
import { DOT, command, edit, editCall, plan, question, secret, usage } from "./orders.js";
import { freePort } from "./servers.js";
/** @import { Fleet } from "./harness.js" */

const PLAN = `The release is blocked on two things:

1. The **flaky** sync test, see https://example.com/runs/412
2. The new \`retry\` default

\`\`\`rust
let delay = base * 2u32.pow(attempt.min(6));
sleep(delay).await;
\`\`\`

| Machine | Result |
| --- | --- |
| gpu-box | 212 passed |
| build-1 | 1 failed |`;

/**
 * Gives the machine whose page shows it all, and the address of each view by a name.
 * @param {Fleet} fleet
 */
export async function stage(fleet) {
  const laptop = await fleet.add("laptop");
  const gpu = await fleet.add("gpu-box", "invite --mine");
  const build = await fleet.add("build-1");
  const spare = await fleet.add("workstation");
  await spare.loseSandbox();
  await fleet.meet();
  await Promise.all([
    laptop.ok("tags set dev"),
    gpu.ok("tags set gpu cuda"),
    build.ok("tags set ci release"),
    spare.ok("tags set staging"),
  ]);

  const [, repo] = await Promise.all([
    gpu.gate("epoch"),
    laptop.repository("app", { "retry.toml": "[retry]\nattempts = 3\nbase_ms = 500\n" }),
  ]);
  const script =
    "sed -i s/500/200/ retry.toml; echo 'cap_ms = 12800' >> retry.toml; echo 'Lowered the base delay, and capped it.'";
  await build.ok(
    "recruit fixer --name Fixer --job",
    "Mends failing builds",
    "--charter",
    "Reproduce the failure first.\nKeep each change small.",
    "--",
    "sh",
    "-c",
    script,
  );
  await gpu.recruitAgent("trainer");
  await gpu.ok("recruit trainer --name Trainer --job", "Runs and watches training jobs");
  await writeFile(
    join(gpu.folder, "rules"),
    `learning rate => say Started with a rate of \`3e-4\`. The loss is **0.42** after epoch 3.\nlearning rate => read epoch`,
  );
  await laptop.ok(
    "recruit reviewer --name Reviewer --job",
    "Reads every branch before it lands",
    "--",
    "echo",
    "The change looks right.",
  );
  await spare.ok("recruit deployer --name Deployer --job", "Ships to staging", "--", "true");
  await gpu.ok("--as trainer status-line", "Epoch 3 of 10, loss 0.42");
  await build.ok("--as fixer status-line", "Main is green again");
  await laptop.ok("routine add @fixer.build-1 dependency-audit --every 2d --at 02:30 --goal", "Audit the dependencies");
  await laptop.ok("routine add @reviewer.laptop open-branches --every 6h --goal", "Review what is open");
  await laptop.ok("grant new --to build-1 --allow exec --on gpu-box --no-network --command", "cargo test ...");
  await laptop.ok("invite --role guest");

  const { id: release } = await laptop.ok("thread new", "Release 0.2", "--with", "build-1", "--with", "workstation");
  await laptop.ok(`say ${release}`, PLAN);
  await spare.stop();
  await build.ok(`say ${release}`, "The failure is a timeout: the third retry waits too long.");
  const { id: fix } = await laptop.ok(
    `handoff --to @fixer.build-1 --thread ${release} --repo ${repo} --wait`,
    "Shorten the retry delay",
  );
  await laptop.ok(`say ${release}`, "@trainer try the lower learning rate meanwhile");
  await laptop.ok("ask @reviewer", "Is the retry branch ready?");
  await build.ok("exec --machine gpu-box -- nvidia-smi --query-gpu=memory.used --format=csv");

  await gpu.ok(
    "project add app",
    await gpu.repository("app", { "retry.toml": "[retry]\nattempts = 3\nbase_ms = 500\n" }),
  );
  await gpu.ok("recruit dev --harness scripted --name Developer --job", "Writes and tests changes");
  await writeFile(join(laptop.folder, "dot.png"), DOT);
  await writeFile(join(laptop.folder, "ci.log"), "test sync::retries ... FAILED\n");
  const job = [
    "=> say I will reproduce the failure first.",
    `=> ${plan({ "Reproduce the failure": "completed", "Shorten the delay": "in_progress", "Run all tests": "pending" })}`,
    `=> ${command("cargo test sync", 101, "running 12 tests\ntest sync::retries ... FAILED\n\n11 passed; 1 failed")}`,
    `=> ${edit("retry.toml", "attempts = 3\nbase_ms = 500\n", "attempts = 3\nbase_ms = 200\n")}`,
    "=> run sed -i s/500/200/ retry.toml",
    `=> ${command("cargo test sync", 0, "12 passed")}`,
    `=> ${usage(62_000, 200_000, 0.18)}`,
    "=> say The delay is now **200 ms**, and the test passes.",
  ].map((order) => `flaky ${order}`);
  const asked = question([
    { text: "Which branch should it go to?", choices: ["main", "release"], free_text: true },
    { text: "What should the changelog say?" },
  ]);
  await appendFile(
    join(gpu.folder, "rules"),
    ["", ...job, `Ship it => ${asked}`, "Ship it => ask cargo publish --dry-run"].join("\n"),
  );
  const { id: steps, thread: supervised } = await laptop.ok(
    "handoff --to @dev --project app --worktree --attach dot.png --attach ci.log --wait",
    "Mend the flaky sync test",
  );
  await laptop.wake(supervised, "@dev Ship it");
  await gpu.recruitAsker("writer");
  await laptop.ok(
    "ask @writer",
    `ask ${JSON.stringify(editCall("NOTES.md", "Retries wait 500 ms.\n", "Retries wait 200 ms.\n"))}`,
  );

  await laptop.recruitAgent("publisher");
  await laptop.ok("ask @publisher", secret("registry", "To publish the crate. Make a token under Account settings."));

  await gpu.ok("recruit trainer --icon ML --colour teal");
  await gpu.ok("--as dev reserve retry.toml --repo app --work", "the flaky test");
  const { id: workflow } = await laptop.ok(
    "workflow start exec --wait --param tag=gpu --param",
    "command=echo 212 passed",
  );
  const { id: allowed } = await build.ok("exec --machine laptop --detach -- uptime");
  await laptop.ok(`approve ${(await build.ok(`task wait ${allowed}`)).card} 1h`);
  await laptop.ok("config set web.port 0");
  await laptop.ok("config set web.url https://page.example.org");
  await laptop.ok(`notify add http://127.0.0.1:${await freePort()}/fleet --format ntfy --machine gpu-box`);
  const { id: terminal } = await laptop.ok(
    "exec --machine gpu-box --detach -t --name tests -- sh -c",
    String.raw`printf '\033[32mok\033[m 212 passed\n\033[1;31mFAILED\033[m sync::retries\n$ '; cat`,
  );
  const [card] = (await laptop.ok("approvals")).cards.filter(
    (/** @type {{ kind: string }} */ it) => it.kind === "edit",
  );

  await laptop.addExample("checklist");
  await laptop.addExample("tickets");
  await laptop.ok(`app share ${release} checklist`);
  await laptop.ok(`app state ${release} checklist --set`, "Tag the commit=true", "--set", "Write the notes=false");
  await gpu.ok("app new chores");
  await gpu.ok("app add chores");
  await gpu.ok("app publish chores");

  await stageCrew(fleet, laptop);
  await laptop.ok("memory add --project shop --about README.md --about src/cart.rs", "Prices are whole cents.");
  const views = {
    board: "/",
    filtered: "/?q=nothing",
    royale: "/royale?machine=gpu-box",
    bedo: "/bedos/@fixer.build-1",
    edit: "/bedos/@fixer.build-1/edit",
    recruit: "/recruit",
    threads: "/threads",
    thread: `/threads/${release}`,
    supervised: `/threads/${supervised}`,
    session: `/threads/${supervised}/session?bedo=@dev.gpu-box`,
    steps: `/tasks/${steps}`,
    digest: "/digest",
    routines: "/bedos/@reviewer.laptop",
    desk: "/threads/desk:chief.gpu-box",
    unwritten: "/threads/@chief.laptop",
    group: "/new-thread",
    search: "/search?q=retry",
    cards: "/cards",
    tasks: "/tasks",
    task: `/tasks/${fix}`,
    handoff: "/handoff",
    access: "/access",
    card: `/cards/${card.id}`,
    more: "/more",
    crews: "/crews",
    crew: "/crews/shop",
    memory: "/memory",
    apps: "/apps",
    app: "/apps/checklist",
    apertures: "/apps/tickets",
    market: "/market",
    workflows: "/workflows",
    workflow: `/workflows/${workflow}`,
    workspaces: "/workspaces",
    reservations: "/reservations",
    terminals: "/terminals",
    terminal: `/terminals/${terminal}`,
    usage: "/usage",
    allowances: "/allowances",
    audit: "/audit",
    notifications: "/notifications",
    phones: "/devices",
    nowhere: "/nowhere",
  };
  return { laptop, views };
}

/** @type {import("playwright-core").BrowserContextOptions[]} */
export const LOOKS = [
  { viewport: { width: 1360, height: 860 }, colorScheme: "light" },
  { viewport: { width: 1360, height: 860 }, colorScheme: "dark" },
  { viewport: { width: 320, height: 700 }, colorScheme: "light" },
  { viewport: { width: 320, height: 700 }, colorScheme: "dark" },
];

/**
 * Goes to a view, and waits until nothing in it is loading.
 * @param {import("playwright-core").Page} page
 * @param {string} path
 */
export async function visit(page, path) {
  await page.goto(path);
  await page.waitForFunction(
    () => document.querySelector(".who strong")?.textContent && !document.querySelector(".loading"),
  );
}
