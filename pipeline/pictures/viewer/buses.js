// A bus is a word or a lone signal: { name, isWord, bits }, and each bit is { name, signal, place, required }.
// Its value is a BigInt, since a word can be of any width.

const NUMERAL = /^(\d+|0x[\da-f]+|0b[01]+)$/i;

const sum = (bits, isSet) => bits.reduce((total, bit) => (isSet(bit) ? total | (1n << BigInt(bit.place)) : total), 0n);

export const lone = (name, signal) => ({ name, isWord: false, bits: [{ name, signal, place: 0, required: null }] });
export const busValue = (bus, values) => sum(bus.bits, (bit) => values[bit.signal]);
export const largest = (bus) => sum(bus.bits, () => true);
export const bitIn = (value, bit) => Number((value >> BigInt(bit.place)) & 1n);
export const isMet = (bus, values) =>
  bus.bits.every((bit) => bit.required === null || +bit.required === values[bit.signal]);

/** The value that is required of a bus, as text, or null. Where only some bits are, the others are an x. */
export function requirement({ bits }) {
  if (bits.every((bit) => bit.required === null)) return null;
  if (bits.every((bit) => bit.required !== null)) return String(sum(bits, (bit) => bit.required));
  const digits = Array(bits[0].place + 1).fill(0);
  for (const bit of bits) digits[bit.place] = bit.required === null ? "x" : +bit.required;
  return `0b${digits.reverse().join("")}`;
}

/** The { value } that `text` gives a bus, or a { complaint }. */
export function parsed(bus, text) {
  if (!NUMERAL.test(text.trim())) return { complaint: "Type a whole number, such as 11, 0xb or 0b1011." };
  const value = BigInt(text);
  const lacking = value & ~largest(bus);
  if (value > largest(bus)) return { complaint: `The largest is ${largest(bus)}.` };
  if (lacking) return { complaint: `There is no bit for 2^${lacking.toString(2).length - 1}.` };
  return { value };
}
