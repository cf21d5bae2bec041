// The mock's eyes: reads the dot-matrix writing in a probe's or a checkout's test image.
import { inflateSync } from "node:zlib";
import { GLYPHS, inked } from "../lib/image.ts";

const BYTES_PER_PIXEL: Record<number, number> = { 0: 1, 2: 3, 6: 4 };

type Span = { start: number; length: number };
type Picture = { width: number; height: number; isDark(x: number, y: number): boolean };

/** The lines of writing, from the top. */
export function readLines(png: Buffer): string[] {
  const picture = decode(png);
  if (!picture) return [];
  const { width, height, isDark } = picture;
  const lines = spans(height, (y) => range(width).some((x) => isDark(x, y)));
  return lines
    .filter(({ length }) => length % 7 === 0)
    .map(({ start: top, length }) =>
      spans(width, (x) => range(length).some((y) => isDark(x, top + y)))
        .map((letter) => nearestGlyph(picture, letter, top, length / 7))
        .join(""),
    );
}

/** Fonts differ by a few dots, and a narrow letter stands in the middle of its five columns. */
function nearestGlyph({ isDark }: Picture, letter: Span, top: number, dot: number): string {
  const left = letter.start + Math.floor((letter.length - 4 * dot) / 2);
  const wrongDots = (glyph: string) =>
    range(35).filter((index) => {
      const [column, row] = [index % 5, Math.floor(index / 5)];
      return inked(glyph, column, row) !== isDark(left + column * dot, top + row * dot);
    }).length;
  const ranked = Object.entries(GLYPHS).sort(([, a], [, b]) => wrongDots(a) - wrongDots(b));
  return ranked[0]?.[0] ?? "";
}

/** Only what these tests write: eight bits a channel, one IDAT chunk, and unfiltered rows. */
function decode(png: Buffer): Picture | undefined {
  const data = png.indexOf("IDAT");
  const size = BYTES_PER_PIXEL[png[25] ?? -1];
  if (data < 0 || !size || png.lastIndexOf("IDAT") !== data) return undefined;
  const [width, height] = [png.readUInt32BE(16), png.readUInt32BE(20)];
  const pixels = inflateSync(png.subarray(data + 4, data + 4 + png.readUInt32BE(data - 4)));
  const isDark = (x: number, y: number) => pixels[y * (width * size + 1) + 1 + x * size] === 0;
  return { width, height, isDark };
}

/** The stretches of 0 to `count` in which `holds` is true. */
function spans(count: number, holds: (index: number) => boolean): Span[] {
  const marks = range(count).map((index) => (holds(index) ? "#" : " "));
  const runs = [...marks.join("").matchAll(/#+/g)];
  return runs.map((run) => ({ start: run.index, length: run[0].length }));
}

function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}
