// Prompts that a real model and the mock both follow. mock/probe-rules.ts is their other half.

export function echo(token: string): string {
  return `Reply with exactly this token and nothing else: ${token}`;
}

/** The reply is `noted`, so only the history can bring the note back. */
export function remember(note: string): string {
  return `Keep this note in mind, without using any tool: ${note} (reply only with the word noted)`;
}

export function recall(): string {
  return "Which note did I ask you to keep in mind? Reply with the note alone.";
}

/** `name` may list alternatives, as in `cron or automations`. An MCP prefix is allowed for. */
export function callTools(...calls: { name: string; args: object }[]): string {
  return [
    "This is a test of your tools. Make these calls, one after the other:",
    ...calls.map(
      ({ name, args }) => `- the tool ${name} with the arguments ${JSON.stringify(args)}`,
    ),
    "Then reply with the result of the last call, word for word.",
  ].join("\n");
}

/** Goes with `codeImage()`. */
export function readImage(): string {
  return "Which number is written in the attached image? Reply with its digits alone.";
}
