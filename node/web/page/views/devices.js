// Phones: the page's public address, pairing, and the paired devices.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { form } from "../lib/form.js";
import { keep } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { button, copyButton, failure, field, loaded, page, rows, said, section, short } from "../lib/parts.js";
import { action, look } from "../lib/query.js";
import { ago, until } from "../lib/time.js";
/** @import { Device, Devices, Pairing } from "../types.js" */

/** The light squares around a QR code, by which a scanner finds it. */
const MARGIN = 4;

/** @param {string[]} rows */
function qrCode(rows) {
  const side = rows.length + 2 * MARGIN;
  const squares = rows.flatMap((row, y) => [...row].map((square, x) => (square === "#" ? `M${x} ${y}h1v1h-1z` : "")));
  const props = { viewBox: `${-MARGIN} ${-MARGIN} ${side} ${side}`, role: "img", "aria-label": "QR code of the link" };
  return h("svg.qr", props, h("path", { d: squares.join("") }));
}

/** @param {Pairing} pairing */
export function pairingPanel({ url, code, expires, qr, listen }) {
  return h(
    "div.pairing",
    null,
    qrCode(qr),
    h(
      "div.grow",
      null,
      h("p", null, "Scan this with the phone, or open ", h("strong", null, url.split("#")[0]), " there and type:"),
      h("p.pairing-code", null, code),
      h("div.actions", null, h("code.clipped.grow", null, url), copyButton(url)),
      h(
        "p.aside",
        null,
        "It pairs one device, and ends ",
        until(expires),
        `. Your HTTPS proxy must pass requests on to ${listen}.`,
      ),
    ),
  );
}

/** @param {Devices} known @param {() => void} refresh */
function deviceList({ devices, url, elsewhere }, refresh) {
  const [revoking, offering] = [action("revoke device"), action("pair device")];
  const offer = keep("pairing", () => ({ pairing: /** @type {Pairing | undefined} */ (undefined), known: [""] }));
  const row = (/** @type {Device} */ { id, name, paired, last_seen }) => {
    const revoke = async () =>
      confirm(`Revoke ${name}? It is signed out at once.`) && call("device.revoke", id).then(refresh);
    const about = h("p.aside", null, `${short(id)} · paired `, ago(paired), " · last seen ", ago(last_seen));
    return h(
      "li",
      { key: id },
      icon("phone"),
      h("div.grow", null, h("strong", null, name), about),
      button("Revoke", revoking, revoke, { class: "small danger", "aria-label": `Revoke ${name}` }),
    );
  };
  const pair = async () =>
    Object.assign(offer, { pairing: await call("phone", {}), known: devices.map(({ id }) => id) });
  const isUnused = devices.every(({ id }) => offer.known.includes(id));
  return [
    failure(revoking.error),
    rows(devices, row, h("p.aside", null, "No device is paired with this machine.")),
    elsewhere.map((name) => h("p.aside", null, said(`${name} keeps its own: see \`bedo devices --machine ${name}\`.`))),
    url && h("div.actions", null, button("Pair a phone", offering, pair, { class: "primary" })),
    failure(offering.error),
    offer.pairing && isUnused && h("div.panel", { role: "status" }, pairingPanel(offer.pairing)),
  ];
}

/** @param {Devices} known @param {() => void} refresh */
function addressForm({ url }, refresh) {
  const submit = (/** @type {(name: string) => string} */ value) =>
    call("config.set", { key: "web.url", value: value("url") || null }).then(refresh);
  const help =
    "Where your own HTTPS proxy serves this page, as after `tailscale serve --bg 4718`. " +
    "Only paired devices get in there. Leave it empty to stop listening for them.";
  return form(
    { name: "public address", action: action("public address"), verb: "Save", submit },
    field("Address", h("input", { name: "url", type: "url", value: url, placeholder: "https://HOST" }), help),
  );
}

export function devicesPage() {
  const query = look("devices", null, { every: 2000 });
  const refresh = () => void query.refresh();
  const lead = "A paired phone may read, write, hand off work, and answer the cards for commands, edits and commits.";
  return page(
    { title: "Phones", lead },
    loaded(query, (known) => [
      section("Paired devices", deviceList(known, refresh)),
      section("Public address", addressForm(known, refresh)),
    ]),
  );
}
