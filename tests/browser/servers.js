// Real Caddy and real ntfy, on loopback.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { on, once } from "node:events";
import { mkdir, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { PATIENCE_MS } from "./harness.js";

const CADDYFILE = join(import.meta.dirname, "../../deploy/Caddyfile");

/** Neither server can say which port the system gave it, so one is chosen beforehand. */
export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/**
 * Starts a program, waits until it has logged each of `signs`, and gives the function that stops it.
 * @param {string} home
 * @param {string[]} command
 * @param {string[]} signs
 * @param {Record<string, string>} [settings]
 */
async function serve(home, [program, ...args], signs, settings) {
  const env = { PATH: process.env.PATH, HOME: home, ...settings };
  const server = spawn(program, args, { cwd: home, env, stdio: ["ignore", "ignore", "pipe"] });
  await once(server, "spawn");
  const stop = async () => void (server.kill("SIGKILL") && (await once(server, "exit")));
  const options = { close: ["close"], signal: AbortSignal.timeout(PATIENCE_MS) };
  let log = "";
  for await (const [line] of on(createInterface(server.stderr), "line", options)) {
    log += `${line}\n`;
    if (signs.every((sign) => log.includes(sign))) return stop;
  }
  assert.fail(`${program} has ended:\n${log}`);
}

/**
 * Caddy with the Caddyfile that is shipped, and a certificate from an authority of its own.
 * @param {string} home
 * @param {string} url
 * @param {number} port Where the node listens for it.
 */
export async function startCaddy(home, url, port) {
  const options = ["admin off", "local_certs", "skip_install_trust", "auto_https disable_redirects"];
  await mkdir(home, { recursive: true });
  await writeFile(
    join(home, "Caddyfile"),
    ["{", ...options, "default_bind 127.0.0.1", "}", `import ${CADDYFILE}`].join("\n"),
  );
  const signs = ["serving initial configuration", "certificate obtained successfully"];
  return serve(home, ["caddy", "run"], signs, { BEDO_URL: url, BEDO_PORT: String(port) });
}

/** @typedef {{ event: string, title: string, message: string, click: string }} NtfyMessage */

/** @param {string} home */
export async function startNtfy(home) {
  const address = `127.0.0.1:${await freePort()}`;
  await mkdir(home);
  await writeFile(join(home, "server.yml"), `listen-http: ${address}\n`);
  const stop = await serve(home, ["ntfy", "serve", "--config", "server.yml"], ["Listening on"]);
  const topic = `http://${address}/cards`;
  /** All that has been published to the topic, as it comes. @returns {AsyncGenerator<NtfyMessage, void>} */
  async function* messages() {
    const { body } = await fetch(`${topic}/json?since=all`, { signal: AbortSignal.timeout(4 * PATIENCE_MS) });
    const stream = Readable.fromWeb(/** @type {any} */ (body));
    try {
      for await (const line of createInterface(stream)) {
        const message = JSON.parse(line);
        if (message.event === "message") yield message;
      }
    } finally {
      stream.destroy();
    }
  }
  return { topic, messages, stop };
}
