// Runs the WebAssembly build: node wasm.mjs FILE.wasm

import { readFileSync } from "node:fs";

const print = (start, len) =>
  console.log(Buffer.from(instance.exports.memory.buffer, start, len).toString());
const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]), { host: { print } });
process.exitCode = instance.exports.main(0, 0);
