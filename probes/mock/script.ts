// How the mock picks a reply: the rule whose pattern comes last in the current turn's prompt.
import type { ChatCompletionRequest, ChatMessage } from "@copilotkit/aimock";

const CONTEXT =
  /<([a-z_-]+)>.*?<\/\1>|<<<BEGIN_(\w+)>>>.*?<<<END_\2>>>|^[^\n]*\(untrusted[^\n]*\n```.*?```/gms;

export type Reply = { content: string } | { toolCalls: { name: string; arguments: string }[] };

/** Droid offers the tools of an MCP server only after a call of this one has found them. */
const SEARCH = "ToolSearch";

export type Turn = {
  /** The user's messages since the last reply. Callers add context after the prompt itself. */
  prompt: string;
  /** Every message but the system's. */
  history: string;
  /** What the model said in earlier turns. */
  replies: string;
  tools: string[];
  /** What this turn's tool calls have returned so far, but for a search for tools. */
  results: string[];
  maySearch: boolean;
  /** The PNGs anywhere in the request, oldest first. */
  images: Buffer[];
};

export type Rule = { pattern: RegExp; reply: (groups: string[], turn: Turn) => Reply | string };

export function readTurn(request: ChatCompletionRequest, images: Buffer[]): Turn {
  const { messages } = request;
  const lastReply = messages.findLastIndex((m) => m.role === "assistant" && !m.tool_calls?.length);
  const current = messages.slice(lastReply + 1);
  const search = current
    .flatMap((m) => m.tool_calls ?? [])
    .find((it) => it.function.name === SEARCH);
  const others = current.filter((m) => !search || m.tool_call_id !== search.id);
  const textsOf = (role: string) => others.filter((m) => m.role === role).map(textOf);
  const tools = (request.tools ?? []).map((tool) => tool.function.name);
  return {
    prompt: textsOf("user").join("\n"),
    history: messages
      .filter(({ role }) => role !== "system")
      .map(textOf)
      .join("\n"),
    replies: messages
      .filter(({ role }) => role === "assistant")
      .map(textOf)
      .join("\n"),
    tools,
    results: textsOf("tool"),
    maySearch: tools.includes(SEARCH) && !search,
    images,
  };
}

/** Gives nothing if no rule matches. */
export function answer(rules: Rule[], turn: Turn): Reply | undefined {
  const last = rules
    .flatMap((rule) =>
      [...turn.prompt.matchAll(new RegExp(rule.pattern, `${rule.pattern.flags}g`))].map(
        (match) => ({ rule, match }),
      ),
    )
    .sort((a, b) => a.match.index - b.match.index)
    .at(-1);
  const reply = last?.rule.reply(last.match.slice(1), turn);
  return typeof reply === "string" ? { content: reply } : reply;
}

/** The prompt without the context that OpenClaw and the agent CLIs put around it. */
export function ownWords(prompt: string): string {
  return prompt.replace(CONTEXT, "").trim() || prompt;
}

/** Makes the calls one request at a time, then replies with the last result. */
export function callInOrder(
  turn: Turn,
  calls: { names: string[]; args: string }[],
): Reply | string {
  const call = calls[turn.results.length];
  if (!call) return turn.results.at(-1) ?? "";
  const name = call.names
    .map((wanted) => findTool(turn.tools, wanted))
    .find((tool) => tool !== undefined);
  if (name) return { toolCalls: [{ name, arguments: call.args }] };
  if (turn.maySearch) {
    const query = call.names.join(" ");
    return { toolCalls: [{ name: SEARCH, arguments: JSON.stringify({ query }) }] };
  }
  console.log(`the tools offered: ${turn.tools.join(" ")}`);
  return `I was offered no tool named ${call.names.join(" or ")}.`;
}

/** Replies from the request's images. Claude Code is given a path, and has to open it first. */
export function withImage(turn: Turn, describe: (images: Buffer[]) => string): Reply | string {
  if (turn.images.length > 0) return describe(turn.images);
  const path = turn.prompt.match(/\/\S+\.png/)?.[0];
  if (!path || turn.results.length > 0) return "I see no image.";
  return callInOrder(turn, [{ names: ["read"], args: JSON.stringify({ file_path: path }) }]);
}

function findTool(tools: string[], wanted: string): string | undefined {
  return (
    tools.find((tool) => tool.toLowerCase() === wanted) ??
    tools.find((tool) => /^(mcp|openclaw)/.test(tool) && tool.endsWith(`_${wanted}`))
  );
}

function textOf({ content }: ChatMessage): string {
  if (typeof content === "string") return content;
  return (content ?? []).map((part) => part.text ?? "").join("\n");
}
