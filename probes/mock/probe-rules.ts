// Replies to the prompts of lib/prompts.ts. Each answer comes from the request alone.
import { callInOrder, type Rule, withImage } from "./script.ts";
import { readLines } from "./sight.ts";

const NOTE = /Keep this note in mind, without using any tool: (\S+)/;
const CALL = /^- the tool (.+?) with the arguments (.+)$/gm;

export const probeRules: Rule[] = [
  { pattern: /exactly this token and nothing else: ([\w-]+)/, reply: ([token = ""]) => token },
  // A channel's answer to a permission request also reaches the agent.
  { pattern: /\b(?:yes abcde|no fghij)\b/, reply: () => "noted" },
  { pattern: NOTE, reply: () => "noted" },
  {
    pattern: /Which note did I ask you to keep in mind\?/,
    reply: (_, { history }) => history.match(NOTE)?.[1] ?? "I was given no note.",
  },
  {
    pattern: /Make these calls, one after the other:\n((?:- .+\n)+)/,
    reply: ([list = ""], turn) =>
      callInOrder(
        turn,
        [...list.matchAll(CALL)].map(([, names = "", args = ""]) => ({
          names: names.split(" or "),
          args,
        })),
      ),
  },
  {
    pattern: /Which number is written in the attached image\?/,
    reply: (_, turn) =>
      withImage(turn, (images) => images.flatMap(readLines).at(-1) ?? "I see no such image."),
  },
];
