// Writes the page's types from the schemas that `bedo schema` prints. With `--check` it writes
// nothing, and fails if the file is stale.

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { compile } from "json-schema-to-typescript";
import { BEDO } from "./harness.js";

const PAGE = join(import.meta.dirname, "../../node/web/page");
const TYPES = join(PAGE, "types.d.ts");
const BANNER = "// Generated from `bedo schema` by `node tests/browser/types.js`. Do not edit it.";

/**
 * The operations that the page calls. Only these get types, so that a new operation leaves the file
 * as it is until the page uses it. If this misses a call, the type check fails on that call.
 */
function calledOperations() {
  const scripts = readdirSync(PAGE, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".js"));
  const source = scripts.map((name) => readFileSync(join(PAGE, name), "utf8")).join("\n");
  return new Set(Array.from(source.matchAll(/\b(?:call|look|stream)\(\s*"([\w.-]+)"/g), ([, name]) => name));
}

/** Every named type, once. Each schema of `bedo schema` carries its own copy. @type {Record<string, any>} */
const definitions = {};

/**
 * A field with a default is optional in a call and always there in an answer. A type that is used in
 * both keeps only the required fields that they share.
 * @param {string} name
 * @param {any} schema
 */
function define(name, schema) {
  const known = definitions[name] ?? schema;
  if (!isDeepStrictEqual({ ...known, required: [] }, { ...schema, required: [] }))
    throw new Error(`two different types are named ${name}; give one a #[schemars(rename = "...")]`);
  const required = known.required?.filter((/** @type {string} */ field) => schema.required?.includes(field));
  definitions[name] = required ? { ...known, required } : known;
}

/** Moves a schema's named types into `definitions`, and gives what refers to them. @param {any} root */
function share(root) {
  const { title, definitions: own = {}, ...schema } = root;
  delete schema.$schema;
  for (const [name, definition] of Object.entries(own)) define(name, definition);
  // A list or a plain value has a title like `Array_of_Task` or `string`, which names no type.
  if (!/^[A-Z][A-Za-z0-9]*$/.test(title)) return schema;
  define(title, schema);
  return { $ref: `#/definitions/${title}` };
}

/** @param {[string, object][]} fields */
const record = (fields) => ({
  type: "object",
  properties: Object.fromEntries(fields),
  required: fields.map(([name]) => name),
});

/** @param {any} operation */
function signature(operation) {
  const parts = ["args", "output", "item"].filter((part) => operation[part]);
  return record(parts.map((part) => [part, share(operation[part])]));
}

/** @type {{ operations: { name: string }[] }} */
const api = JSON.parse(execFileSync(BEDO, ["schema"], { encoding: "utf8", maxBuffer: 64 << 20 }));
const called = calledOperations();
const operations = api.operations.filter(({ name }) => called.has(name));
const root = record(operations.map((operation) => [operation.name, signature(operation)]));
const types = await compile(/** @type {any} */ ({ ...root, definitions }), "Operations", {
  bannerComment: BANNER,
  additionalProperties: false,
  style: { printWidth: 120, bracketSpacing: true, trailingComma: "all" },
});

if (!process.argv.includes("--check")) writeFileSync(TYPES, types);
else if (readFileSync(TYPES, "utf8") !== types) {
  console.error(`${TYPES} does not match the API. Run \`node tests/browser/types.js\`, and commit the result.`);
  process.exitCode = 1;
}
