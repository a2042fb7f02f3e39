// Serves a page that opens a WebSocket, on the loopback port in the first argument. It prints `listening`, and then
// each short text that a page sends on its socket.

import { createHash } from "node:crypto";
import { createServer } from "node:http";

/** What RFC 6455 adds to the key of a handshake. */
const GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const PAGE = `<!doctype html><title>Socket</title><p></p><script>
  const socket = new WebSocket("ws://" + location.host);
  socket.onmessage = ({ data }) => socket.send((document.querySelector("p").textContent = "The page got " + data));
</script>`;

const server = createServer((_, response) => response.setHeader("content-type", "text/html").end(PAGE));
server.on("upgrade", (request, socket) => {
  const accept = createHash("sha1").update(`${request.headers["sec-websocket-key"]}${GUID}`).digest("base64");
  socket.write(
    `HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`,
  );
  socket.write(Buffer.from([0x81, 4, ...Buffer.from("plum")]));
  socket.on("error", () => socket.destroy());
  socket.once("data", (/** @type {Buffer} */ frame) => {
    console.log(Buffer.from(frame.subarray(6).map((byte, at) => byte ^ frame[2 + (at % 4)])).toString());
  });
});
server.listen(Number(process.argv[2]), "127.0.0.1", () => console.log("listening"));
