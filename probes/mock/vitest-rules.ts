// Replies to the prompts in a checkout's live tests of models and of the gateway.
import { callInOrder, type Rule, withImage } from "./script.ts";
import { readLines } from "./sight.ts";

const read = (path: string) => ({ names: ["read"], args: JSON.stringify({ path }) });

export const vitestRules: Rule[] = [
  { pattern: /Reply with the (?:single )?word ok\b/i, reply: () => "ok" },
  { pattern: /Reply with exactly OK\./, reply: () => "OK" },
  { pattern: /LIVE_LABEL=(\w+)/, reply: ([label = ""]) => label },
  { pattern: /Now reply with exactly: still ok/i, reply: () => "still ok" },
  {
    pattern: /Call the tool `noop`/,
    reply: (_, turn) => callInOrder(turn, [{ names: ["noop"], args: "{}" }]),
  },
  {
    pattern: /event loop handles microtasks/,
    reply: () =>
      "Each turn of the loop runs one macrotask, such as a timer. " +
      "Every waiting microtask then runs before the next turn starts.",
  },
  {
    pattern: /\(local, safe\): use the tool named `read`.*?"path":"([^"]+)"/,
    reply: ([path = ""], turn) => callInOrder(turn, [read(path)]),
  },
  {
    pattern: /to run this command: (.+?)\. Then use the tool named `read`.*?"path":"([^"]+)"/,
    reply: ([command, path = ""], turn) =>
      callInOrder(turn, [{ names: ["exec"], args: JSON.stringify({ command }) }, read(path)]),
  },
  {
    pattern: /Call the tool named `read` \(or `Read`\) on "([^"]+)"/,
    reply: ([path = ""], turn) => callInOrder(turn, [read(path)]),
  },
  {
    pattern: /the animal shown or written in the image/,
    reply: (_, turn) =>
      withImage(turn, (images) => {
        const [animal = "nothing", code = ""] = images.slice(-1).flatMap(readLines);
        return `${animal.toLowerCase()} ${code}`;
      }),
  },
  {
    // This prompt gives the answer away, so the reply is taken from the file's text instead.
    pattern: /what are the values of nonceA and nonceB/,
    reply: (_, { history }) => history.match(/nonce[AB]=\S+/g)?.join(" ") ?? "I read no such file.",
  },
];
