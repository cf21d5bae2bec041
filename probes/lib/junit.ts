// A probe's steps as a JUnit file, which recipes/_probe.yaml names.
import { writeFileSync } from "node:fs";

const FILE = "/tmp/probe-steps.xml";
const NOT_XML = /[^\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu;

export type StepResult = {
  name: string;
  outcome: "passed" | "failure" | "skipped";
  reason?: string;
  ms?: number;
};

export function writeJunit(suite: string, results: StepResult[]): void {
  const cases = results.map(({ name, outcome, reason = "", ms = 0 }) => {
    const detail = outcome === "passed" ? "" : `<${outcome} message="${quoted(reason)}"/>`;
    return `<testcase name="${quoted(name)}" time="${ms / 1000}">${detail}</testcase>\n`;
  });
  const head = `<testsuite name="${quoted(suite)}" tests="${results.length}">`;
  writeFileSync(FILE, `${head}\n${cases.join("")}</testsuite>\n`);
}

function quoted(text: string): string {
  return text.replace(NOT_XML, "").replace(/[<>&"\n]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}
