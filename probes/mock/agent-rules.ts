// Replies to a checkout's live tests of CLI backends and ACP bindings, and to the agents themselves.
import { callInOrder, type Rule, withImage } from "./script.ts";

export const agentRules: Rule[] = [
  {
    pattern: /Reply with exactly: (CLI backend (?:RESUME )?OK \w+\.)/,
    reply: ([sentence = ""]) => sentence,
  },
  {
    pattern: /Reply with exactly: (CLI backend SWITCH OK \w+) <remembered-note>/,
    reply: ([start], { history }) => `${start} ${history.match(/CLI-MEM-\w+/)?.[0] ?? "no note"}.`,
  },
  {
    pattern: /include the (?:exact )?token ([\w-]+) in your reply/,
    reply: ([token = ""]) => token,
  },
  {
    pattern: /token from your immediately previous assistant reply/,
    reply: (_, { history }) => history.match(/ACP-BIND-\w+/g)?.at(-1) ?? "I gave no token.",
  },
  {
    // This prompt gives the earlier token away, so the reply has it only if the history does.
    pattern: /exactly these two tokens (?:in your reply|and nothing else): ([\w-]+) ([\w-]+)/,
    reply: ([earlier = "", fresh], { replies }) =>
      `${replies.includes(earlier) ? earlier : "I gave no token."} ${fresh}`,
  },
  {
    // The mock cannot tell animals apart. It shows only that a picture reached the provider.
    pattern: /Best match for the (?:attached )?image: |What animal is drawn in the attached image/,
    reply: (_, turn) => withImage(turn, () => "cat"),
  },
  {
    pattern: /MCP tool\b.*?\bJSON arguments:? (\{.*\})\. /,
    reply: ([args = ""], turn) => callInOrder(turn, [{ names: ["cron", "automations"], args }]),
  },
  {
    // Some ACP adapters have Claude Code guess the next message, outside the conversation.
    pattern: /\[SUGGESTION MODE: /,
    reply: () => "go on",
  },
];
