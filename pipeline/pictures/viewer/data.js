// The page's data, as pictures/page.py packs it.

const ARRAYS = {
  int8: Int8Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  float64: Float64Array,
};

async function unpacked({ arrayOf, packed, isCompressed }) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  if (!isCompressed) return new ARRAYS[arrayOf](bytes.buffer);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ARRAYS[arrayOf](await new Response(stream).arrayBuffer());
}

export async function readData(text) {
  const pending = [];
  const data = JSON.parse(text, function (key, value) {
    if (value?.arrayOf) pending.push(unpacked(value).then((array) => Object.assign(this, { [key]: array })));
    return value;
  });
  await Promise.all(pending);
  return data;
}
