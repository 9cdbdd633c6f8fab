// A worker that runs WebAssembly: (func (export "spin") (param i32)), which counts down to zero.
const bytes = [
  0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 1, 127, 0, 3, 2, 1, 0, 7, 8, 1, 4, 115, 112, 105, 110,
  0, 0, 10, 16, 1, 14, 0, 3, 64, 32, 0, 65, 1, 107, 34, 0, 13, 0, 11, 11,
];
const { spin } = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(bytes))).exports;

onmessage = function countDown() {
  spin(200_000_000);
  postMessage("done");
};
