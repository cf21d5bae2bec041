// A nonce that travels only as pixels: a PNG of a random number.
import { randomInt } from "node:crypto";
import { crc32, deflateSync } from "node:zlib";
import type { Attachment } from "./agent.ts";

// Seven rows of five dots, a row being the bits of one base-32 character. The letters are for the
// mock, which also reads the images of a checkout's tests.
export const GLYPHS: Record<string, string> = {
  0: "ehhhhhe",
  1: "4c4444e",
  2: "eh1248v",
  3: "u11e11u",
  4: "26aiv22",
  5: "vgu11he",
  6: "68guhhe",
  7: "v124888",
  8: "ehhehhe",
  9: "ehhf12c",
  A: "ehhvhhh",
  B: "uhhuhhu",
  C: "ehggghe",
  D: "uhhhhhu",
  E: "vgguggv",
  F: "vgguggg",
  T: "v444444",
};
const CODE_LENGTH = 6;
const DOT = 10;
const MARGIN = 3;
const PITCH = 7;
const WIDTH = (2 * MARGIN + CODE_LENGTH * PITCH) * DOT;
const HEIGHT = (2 * MARGIN + 7) * DOT;
// A row of a PNG starts with its filter byte.
const STRIDE = WIDTH + 1;
const SIGNATURE = Buffer.from("89504e470d0a1a0a", "hex");

export function codeImage(): { code: string; attachment: Attachment } {
  const code = String(randomInt(10 ** (CODE_LENGTH - 1), 10 ** CODE_LENGTH));
  const pixels = Buffer.alloc(STRIDE * HEIGHT, 255);
  for (let y = 0; y < HEIGHT; y++) pixels[y * STRIDE] = 0;
  for (const [place, digit] of [...code].entries()) {
    for (let y = 0; y < 7 * DOT; y++) {
      for (let column = 0; column < 5; column++) {
        if (!inked(GLYPHS[digit] ?? "", column, Math.floor(y / DOT))) continue;
        const offset = (MARGIN * DOT + y) * STRIDE + 1 + (MARGIN + place * PITCH + column) * DOT;
        pixels.fill(0, offset, offset + DOT);
      }
    }
  }
  const greyscale8Bit = Buffer.from([8, 0, 0, 0, 0]);
  const png = Buffer.concat([
    SIGNATURE,
    chunk("IHDR", Buffer.concat([uint32(WIDTH), uint32(HEIGHT), greyscale8Bit])),
    chunk("IDAT", deflateSync(pixels)),
    chunk("IEND", Buffer.alloc(0)),
  ]);
  const content = png.toString("base64");
  return { code, attachment: { mimeType: "image/png", fileName: "number.png", content } };
}

export function inked(glyph: string, column: number, row: number): boolean {
  return (Number.parseInt(glyph.charAt(row), 32) & (16 >> column)) !== 0;
}

function chunk(type: string, data: Buffer): Buffer {
  const body = Buffer.concat([Buffer.from(type), data]);
  return Buffer.concat([uint32(data.length), body, uint32(crc32(body))]);
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
