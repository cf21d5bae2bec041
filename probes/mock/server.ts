// The mock provider. aimock speaks OpenAI, Anthropic and Gemini, but its reply function sees
// neither headers nor images; this server stands in front of it to keep both.
import { randomUUID } from "node:crypto";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { LLMock } from "@copilotkit/aimock";
import type { Exchange } from "../lib/provider.ts";
import { agentRules } from "./agent-rules.ts";
import { flattenTools } from "./namespaces.ts";
import { probeRules } from "./probe-rules.ts";
import { answer, ownWords, readTurn } from "./script.ts";
import { vitestRules } from "./vitest-rules.ts";

const PORT = 4010;
const BASE64_PNG = /iVBORw0KGgo[A-Za-z0-9+/=]+/g;

const rules = [...probeRules, ...vitestRules, ...agentRules];
const exchanges: Exchange[] = [];
const unmatched: string[] = [];
const records = new Map<string | undefined, unknown[]>([
  ["/exchanges", exchanges],
  ["/unmatched", unmatched],
]);
const inFlight = new Map<string, { request: IncomingMessage; body: string }>();

const aimock = new LLMock({ host: "127.0.0.1", port: 0, chunkSize: 4096 });
aimock.on({ predicate: () => true }, (completion) => {
  const origin = inFlight.get(completion._context ?? "");
  if (!origin) throw new Error("a request reached aimock without passing the front server");
  const { url = "", headers } = origin.request;
  const images = (origin.body.match(BASE64_PNG) ?? []).map((png) => Buffer.from(png, "base64"));
  const turn = readTurn(completion, images);
  const reply = answer(rules, turn);
  if (!reply) {
    console.log(
      `no rule for what ${headers["user-agent"]} asked ${completion.model}:\n${turn.prompt}`,
    );
    unmatched.push(ownWords(turn.prompt));
    // Clients do not retry after a 400.
    const error = {
      type: "invalid_request_error",
      message: "the mock has no rule for this prompt",
    };
    return { status: 400, error };
  }
  const key = headers["x-api-key"] ?? headers["x-goog-api-key"] ?? headers.authorization ?? "";
  const exchange: Exchange = {
    path: url,
    userAgent: headers["user-agent"] ?? "",
    credential: String(key).replace(/^Bearer /, ""),
    model: completion.model,
    prompt: turn.prompt,
    tools: turn.tools,
    reply: "content" in reply ? reply.content : JSON.stringify(reply.toolCalls),
  };
  exchanges.push(exchange);
  console.log(`${exchange.userAgent} asked ${exchange.model}: ${exchange.reply.slice(0, 200)}`);
  // Gemini ends a tool call with STOP. aimock's own FUNCTION_CALL is an error to some clients.
  return /generateContent/i.test(url) ? { ...reply, finishReason: "stop" } : reply;
});
await aimock.start();

async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const record = records.get(request.url);
  if (record) {
    response.end(JSON.stringify(record));
    return;
  }
  const id = randomUUID();
  const { body, restore } = flattenTools(await text(request));
  inFlight.set(id, { request, body });
  const answered = await fetch(aimock.url + request.url, {
    method: request.method,
    headers: { "content-type": "application/json", "x-aimock-context": id },
    body: body || undefined,
  }).finally(() => inFlight.delete(id));
  console.log(`${request.method} ${request.url} ${answered.status}`);
  response.writeHead(answered.status, {
    "content-type": answered.headers.get("content-type") ?? "text/plain",
  });
  response.end(restore(await answered.text()));
}

createServer((request, response) => {
  serve(request, response).catch((error) => {
    console.error(error);
    response.destroy();
  });
}).listen(PORT);
