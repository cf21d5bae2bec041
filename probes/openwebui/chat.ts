// Uses Open WebUI as its own front end does. Its only provider is the gateway.
import assert from "node:assert/strict";
import { assertHas } from "../lib/agent.ts";
import { isMock, requiredEnv } from "../lib/env.ts";
import { echo } from "../lib/prompts.ts";
import { whoWasTold } from "../lib/provider.ts";
import { nonce, note, probe, step } from "../lib/steps.ts";

const MODEL = "openclaw/default";

type Completion = { model?: string; choices?: { message?: { content?: string } }[] };

async function call<T>(path: string, token?: string, body?: object): Promise<T> {
  const response = await fetch(requiredEnv("WEBUI_URL") + path, {
    method: body ? "POST" : "GET",
    headers: {
      "content-type": "application/json",
      ...(token && { authorization: `Bearer ${token}` }),
    },
    body: body && JSON.stringify(body),
  });
  const text = await response.text();
  assert.ok(response.ok, `${path} answered ${response.status}: ${text}`);
  return JSON.parse(text);
}

await probe("openwebui", async () => {
  note(`Open WebUI ${(await call<{ version: string }>("/api/version")).version}`);

  const session = await step("the admin signs in", async () => {
    const email = requiredEnv("WEBUI_ADMIN_EMAIL");
    const password =
      process.env.OPENCLAW_OPENWEBUI_ADMIN_PASSWORD || requiredEnv("WEBUI_ADMIN_PASSWORD");
    const path = "/api/v1/auths/signin";
    const { token } = await call<{ token?: string }>(path, undefined, { email, password });
    assert.ok(token, "Open WebUI gave no token");
    return token;
  });

  await step(`${MODEL} is listed`, async () => {
    const { data } = await call<{ data: { id: string }[] }>("/api/models", session);
    const ids = data.map(({ id }) => id);
    assert.ok(ids.includes(MODEL), `the models are ${JSON.stringify(ids)}`);
  });

  const token = nonce("token");
  const reply = await step("a nonce returns through the chat proxy", async () => {
    const content = [process.env.OPENCLAW_OPENWEBUI_PROMPT, echo(token)]
      .filter(Boolean)
      .join("\n\n");
    const request = { model: MODEL, messages: [{ role: "user", content }] };
    const { model, choices } = await call<Completion>("/api/chat/completions", session, request);
    const text = choices?.[0]?.message?.content ?? "";
    assertHas(text, token);
    assert.equal(model, MODEL, `${model} answered in place of ${MODEL}`);
    return text;
  });

  if (isMock) {
    await step("OpenClaw's agent asked the provider", async () => {
      const { model, tools } = await whoWasTold(token);
      assert.equal(`openai/${model}`, requiredEnv("OPENCLAW_OPENWEBUI_MODEL"));
      assert.ok(tools.includes("read"), "the request had none of the agent's tools");
    });
  }
  console.log(JSON.stringify({ ok: true, model: MODEL, reply }, null, 2));
});
