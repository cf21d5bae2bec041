// A nonce that travels only as pixels: a PNG of a random number, and the mock's way to read it.
import { randomInt } from "node:crypto";
import { crc32, deflateSync, inflateSync } from "node:zlib";
import type { Attachment } from "./agent.ts";

// Each digit is seven rows of five dots, a row being the bits of one base-32 character.
const DIGITS = [
  "ehhhhhe",
  "4c4444e",
  "eh1248v",
  "u11e11u",
  "26aiv22",
  "vgu11he",
  "68guhhe",
  "v124888",
  "ehhehhe",
  "ehhf12c",
];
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
    for (const { offset, inked } of dots(place, DIGITS[Number(digit)] ?? "")) {
      for (let y = 0; inked && y < DOT; y++) {
        pixels.fill(0, offset + y * STRIDE, offset + y * STRIDE + DOT);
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

/** The number in an image made by `codeImage`; nothing for any other image. */
export function readCode(png: Buffer): string | undefined {
  const data = png.indexOf("IDAT");
  if (data < 0 || png.readUInt32BE(16) !== WIDTH) return undefined;
  const pixels = inflateSync(png.subarray(data + 4, data + 4 + png.readUInt32BE(data - 4)));
  const digits = Array.from({ length: CODE_LENGTH }, (_, place) =>
    DIGITS.findIndex((glyph) =>
      dots(place, glyph).every(({ offset, inked }) => inked === (pixels[offset] === 0)),
    ),
  );
  return digits.includes(-1) ? undefined : digits.join("");
}

function dots(place: number, glyph: string): { offset: number; inked: boolean }[] {
  return [...glyph].flatMap((bits, row) =>
    [16, 8, 4, 2, 1].map((bit, column) => ({
      offset: (MARGIN + row) * DOT * STRIDE + 1 + (MARGIN + place * PITCH + column) * DOT,
      inked: (Number.parseInt(bits, 32) & bit) !== 0,
    })),
  );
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
