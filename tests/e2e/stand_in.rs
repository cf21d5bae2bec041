//! The built-in pack on a checkout: a tiny project with the layout that its lanes expect.

use std::env;

use serde_json::Value;

use crate::harness::{Project, Run};

const MODELS_TEST: &str = "src/agents/models.profiles.live.test.ts";
const GATEWAY_TEST: &str = "src/gateway/gateway-models.profiles.live.test.ts";

const DOCKERFILE: &str = r"
ARG OPENCLAW_NODE_BOOKWORM_IMAGE=node:24-bookworm
FROM ${OPENCLAW_NODE_BOOKWORM_IMAGE} AS build
WORKDIR /app
RUN mkdir -p node_modules/.bin && ln -s $(command -v node) node_modules/.bin/test-runner
COPY . .
RUN mkdir dist && cp src/ask.js dist/

FROM build
RUN echo 'only the build stage is wanted' && false
";

/// Like the real launcher, it needs pnpm, the image's dependencies and a `node_modules` to write in.
const LAUNCHER: &str = r#"
import { spawnSync } from "node:child_process";
import { mkdirSync } from "node:fs";
mkdirSync("node_modules/.vite-temp");
process.exit(spawnSync("pnpm", ["exec", "test-runner", process.argv[3]], { stdio: "inherit" }).status ?? 1);
"#;

/// The compiled source: it calls the provider that the lane put in the config.
const ASK: &str = r#"
import { readFileSync } from "node:fs";
const { models } = JSON.parse(readFileSync(`${process.env.HOME}/.openclaw/openclaw.json`));
export async function ask(model, content) {
  const body = JSON.stringify({ model, messages: [{ role: "user", content }] });
  const response = await fetch(`${models.providers.openai.baseUrl}/chat/completions`, { method: "POST", body });
  return (await response.json()).choices[0].message.content;
}
"#;

const ASKS_THE_MODEL: &str = r#"
import assert from "node:assert";
import { userInfo } from "node:os";
import { ask } from "../../dist/ask.js";
console.error("[live] [live-models] 1/1 openai/gpt-5.4: prompt");
assert.equal(await ask("gpt-5.4", "Reply with the word ok."), "ok");
console.error("[live] [live-models] 1/1 openai/gpt-5.4: done");
console.log(`ran as ${userInfo().username}`);
"#;

fn stand_in() -> Project {
    let mut project = Project::new().env("OPENCLAW_LIVE_PROVIDERS", "openai");
    for name in ["OCDOCK_BASE_IMAGE", "OCDOCK_BUILD_NETWORK"] {
        if let Ok(value) = env::var(name) {
            project = project.env(name, &value);
        }
    }
    // No pack is there, so ocdock takes the built-in one.
    project.pack = project.checkout.join(".ocdock");
    project
        .file("package.json", r#"{ "name": "openclaw", "version": "2026.4.8", "type": "module" }"#)
        .file("Dockerfile", DOCKERFILE)
        .file("scripts/test-live.mjs", LAUNCHER)
        .file("src/ask.js", ASK)
        .file(MODELS_TEST, ASKS_THE_MODEL)
        .commit();
    project
}

fn live_image(run: &Run) -> Value {
    let summary = run.summary();
    let image = summary["images"].as_array().unwrap().iter().find(|image| image["name"] == "live");
    image.unwrap_or_else(|| panic!("no live image in {summary:#}")).clone()
}

fn prints(lines: &[&str]) -> String {
    lines.iter().map(|line| format!("console.error('[live] {line}');\n")).collect()
}

#[test]
fn an_edit_to_source_turns_a_lane_red_and_one_to_a_test_builds_nothing() {
    let project = stand_in();
    let first = project.run("live-models --mock").exits(0);
    assert!(first.log("live-models:default").contains("ran as node"));

    project.file(MODELS_TEST, format!("{ASKS_THE_MODEL}console.log('the edited test');"));
    let second = project.run("live-models --mock").exits(0);
    assert!(second.log("live-models:default").contains("the edited test"));
    assert_eq!(live_image(&second)["built"], false);
    assert_eq!(live_image(&second)["id"], live_image(&first)["id"]);

    project.file("src/ask.js", ASK.replace("message.content", "message.role"));
    let third = project.run("live-models --mock").exits(1);
    assert_eq!(third.job("live-models:default")["verdict"], "failed");
    assert!(third.log("live-models:default").contains("'assistant' == 'ok'"), "{third}");
    assert_eq!(live_image(&third)["built"], true);
}

#[test]
fn a_test_that_exits_0_passes_only_if_it_tested_what_was_asked() {
    let project = stand_in().env("OPENAI_API_KEY", "sk-made-up-key");

    project.file(MODELS_TEST, prints(&["[live-models] 1/1 openai/one: skip (timeout)"]));
    project.run("live-models").exits(4).says("no model was tested");

    let one_of_two =
        ["[live-models] 1/2 openai/one: done", "[live-models] 2/2 openai/two: skip (rate limit)"];
    project.file(MODELS_TEST, prints(&one_of_two));
    project.run("live-models").exits(0);
    let mut naming_both = project.command("live-models");
    naming_both.env("OPENCLAW_LIVE_MODELS", "openai/one,openai/two");
    project.start(&mut naming_both).exits(4).says("named but not tested: openai/two");

    project.file(GATEWAY_TEST, prints(&["[all-models] skip (gateway startup timeout)"]));
    project.run("live-gateway").exits(1).says("the gateway never started");
}
