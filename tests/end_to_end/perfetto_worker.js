// Runs the web worker of Perfetto's UI, which holds its trace processor, as a filter: requests come from
// standard input and replies go to standard output. perfetto_processor.py writes and reads both.
//
//   node perfetto_worker.js UI_FOLDER
const { readFileSync } = require("node:fs");
const { resolve } = require("node:path");

process.chdir(process.argv[2]);

// These are the parts of a worker's environment with which it loads its WebAssembly.
global.self = global;
global.location = new URL("file:///");
global.importScripts = () => {};
global.XMLHttpRequest = function () {
  this.open = (method, url) => (this.url = url);
  this.send = () => (this.response = readFileSync(this.url));
};
// Standard output is kept for the replies.
console.log = console.error;
require(resolve("engine_bundle.js"));

// The page's first message gives the worker a port, which then carries the requests and the replies.
setTimeout(() => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  self.onmessage({ data: port });
  process.stdin.on("data", (data) => port.onmessage({ data }));
});
