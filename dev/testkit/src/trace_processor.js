// Runs the engine of Perfetto's UI, which expects to be a web worker, with its RPC stream on stdin and stdout.
// Usage: node trace_processor.js FOLDER
const fs = require('fs');
const path = require('path');
const vm = require('vm');

const read = (name) => fs.readFileSync(path.join(process.argv[2], name));
const worker = vm.createContext({
  WorkerGlobalScope: {},
  XMLHttpRequest: class { open(method, name) { this.response = read(name); } send() {} },
  location: {href: 'file:///'},
  console: new console.Console(process.stderr),
  crypto: require('crypto').webcrypto,
  performance, setTimeout, clearTimeout, TextDecoder, Uint8Array, URL,
});
vm.runInContext(`self = globalThis; ${read('engine_bundle.js')}`, worker, {displayErrors: false});

const port = {postMessage: (reply) => process.stdout.write(reply)};
worker.onmessage({data: port});
process.stdin.on('data', (data) => port.onmessage({data}));
