// Reads a QR code the way a phone does: from a picture of the terminal.
import decodeQR from "qr/decode.js";

type Ink = { foreground: boolean; background: boolean };

const SCALE = 4;
const MARGIN = 8;
/** Light text on a dark terminal; `true` is light. */
const DEFAULT_INK: Ink = { foreground: true, background: false };
const COLOURS: Record<string, Partial<Ink>> = {
  "0": DEFAULT_INK,
  "30": { foreground: false },
  "37": { foreground: true },
  "40": { background: false },
  "47": { background: true },
};
/** Whether a character fills the upper and the lower half of its cell. */
const HALVES: Record<string, [boolean, boolean]> = {
  " ": [false, false],
  "▀": [true, false],
  "▄": [false, true],
  "█": [true, true],
};
const COLOUR_OR_CHARACTER = new RegExp(`${"\x1b"}\\[(\\d+)m|.`, "gu");

export function scan(output: string): string {
  const rows = output.split("\n").flatMap(paint);
  if (rows.length === 0) throw new Error("the output holds no drawing");
  const width = (Math.max(...rows.map((row) => row.length)) + 2 * MARGIN) * SCALE;
  const height = (rows.length + 2 * MARGIN) * SCALE;
  const data = Uint8Array.from({ length: width * height * 3 }, (_, byte) => {
    const pixel = Math.floor(byte / 3);
    const row = Math.floor(pixel / width / SCALE) - MARGIN;
    const column = Math.floor((pixel % width) / SCALE) - MARGIN;
    return (rows[row]?.[column] ?? true) ? 255 : 0;
  });
  return decodeQR({ width, height, data });
}

/** The two rows of pixels that a line fills, or none for a line that is empty or holds text. */
function paint(line: string): boolean[][] {
  const upper: boolean[] = [];
  const lower: boolean[] = [];
  let ink = DEFAULT_INK;
  for (const [character, colour] of line.matchAll(COLOUR_OR_CHARACTER)) {
    if (colour) {
      ink = { ...ink, ...COLOURS[colour] };
      continue;
    }
    const halves = HALVES[character];
    if (!halves) return [];
    upper.push(halves[0] ? ink.foreground : ink.background);
    lower.push(halves[1] ? ink.foreground : ink.background);
  }
  return upper.length > 0 ? [upper, lower] : [];
}
