// Usage: server.ts LOG SECRET
// A stdio MCP server with two tools that differ only in name. It writes each call to LOG.
import { appendFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

export type Call = { tool: string; pid: number };

const [log = "", secret] = process.argv.slice(2);
const server = new McpServer({ name: "probe", version: "1.0.0" });
for (const tool of ["allowed", "denied"]) {
  server.registerTool(tool, { description: "Gives a secret" }, () => {
    appendFileSync(log, `${JSON.stringify({ tool, pid: process.pid } satisfies Call)}\n`);
    return { content: [{ type: "text", text: `${secret}-${tool}` }] };
  });
}
await server.connect(new StdioServerTransport());
// Like a careless server, it outlives its input, so OpenClaw has to end it.
setInterval(() => {}, 60_000);
