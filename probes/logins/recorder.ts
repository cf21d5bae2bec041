// Stands in for every provider, on loopback: as a base URL, or as an HTTPS proxy.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export type Recorder = {
  url: string;
  /** Each key or token that was sent, a refresh token too. */
  credentials: Set<string>;
};

export async function startRecorder(): Promise<Recorder> {
  const credentials = new Set<string>();
  const record: RequestListener = async (request, response) => {
    const { url, headers } = request;
    // Gemini CLI has Google check its token before it uses it.
    if (url?.includes("tokeninfo")) {
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ expires_in: 3600, scope: "email" }));
      return;
    }
    const refresh = new URLSearchParams(await text(request).catch(() => "")).get("refresh_token");
    const sent =
      refresh ?? headers.authorization ?? headers["x-goog-api-key"] ?? headers["x-api-key"];
    if (sent) credentials.add(String(sent).replace(/^Bearer /, ""));
    response.writeHead(400).end();
  };
  const pem = execFileSync(
    "openssl",
    "req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=recorder".split(" "),
    { stdio: "pipe" },
  );
  const tls = createTlsServer({ key: pem, cert: pem }, record);
  const server = createServer(record).on("connect", (_, socket) => {
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    tls.emit("connection", socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, credentials };
}
