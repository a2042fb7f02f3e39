// Loads an export with the Automerge project's JavaScript library, and prints what it shows as JSON.
const fs = require("node:fs");
const Automerge = require("@automerge/automerge");

const doc = Automerge.load(fs.readFileSync(process.argv[2]));
const signed = Object.keys(doc).filter((key) => doc[key] instanceof Uint8Array);
console.log(JSON.stringify({ thread: doc.thread, messages: doc.messages, signed }));
