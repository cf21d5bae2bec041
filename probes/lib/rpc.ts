// A client for the gateway's WebSocket protocol, versions 3 and 4.
import { randomUUID } from "node:crypto";
import { signedDevice } from "./device.ts";
import { waitFor } from "./steps.ts";

const OPERATOR_SCOPES = ["operator.read", "operator.write", "operator.pairing", "operator.admin"];
const TIMEOUT_MS = 120_000;

type Failure = { code?: string; message?: string; details?: { code?: string } };
type Response = { type: "res"; id: string; ok: boolean; payload?: unknown; error?: Failure };
export type GatewayEvent<T = unknown> = { type: "event"; event: string; payload: T };
export type Hello = { protocol: number; server?: { version?: string } };

export type ConnectOptions = {
  token: string;
  /** With none, the client has no device identity either, as one from another host would. */
  scopes?: string[];
  client?: { id: string; mode: string };
};

/** The gateway answered, and said no. */
export class RpcError extends Error {
  readonly code: string | undefined;
  readonly detail: string | undefined;

  constructor(method: string, failure: Failure = {}) {
    super(`${method}: ${failure.message} (${failure.details?.code ?? failure.code})`);
    this.code = failure.code;
    this.detail = failure.details?.code;
  }
}

export class Rpc {
  /** Every event so far, oldest first. */
  readonly events: GatewayEvent[] = [];
  hello: Hello | undefined;
  private readonly responses: Response[] = [];
  private readonly socket: WebSocket;
  private closed: string | undefined;

  static async connect(url: string, options: ConnectOptions): Promise<Rpc> {
    const { token, scopes = OPERATOR_SCOPES } = options;
    const rpc = new Rpc(url);
    try {
      const challenge = await rpc.event<{ nonce: string }>("connect.challenge");
      const name = options.client ?? { id: "cli", mode: "cli" };
      const client = { ...name, version: "ocdock", platform: "linux" };
      const claim = { client, role: "operator", scopes };
      rpc.hello = await rpc.request<Hello>("connect", {
        ...claim,
        minProtocol: 3,
        maxProtocol: 4,
        auth: { token },
        device: scopes.length > 0 ? signedDevice({ ...claim, token }, challenge.nonce) : undefined,
      });
      return rpc;
    } catch (error) {
      rpc.close();
      throw error;
    }
  }

  private constructor(url: string) {
    this.socket = new WebSocket(url);
    this.socket.onmessage = ({ data }) => {
      const frame: Response | GatewayEvent = JSON.parse(data);
      if (frame.type === "res") this.responses.push(frame);
      if (frame.type === "event") this.events.push(frame);
    };
    this.socket.onclose = ({ code, reason }) => {
      this.closed = `the connection to ${url} closed (${`${code} ${reason}`.trim()})`;
    };
  }

  /** The first answer to a request. */
  request<T = unknown>(method: string, params: object = {}, timeoutMs = TIMEOUT_MS): Promise<T> {
    return this.exchange(method, params, timeoutMs, () => true);
  }

  /** For methods such as `agent`, which answer `accepted` first and again when done. */
  requestFinal<T = unknown>(method: string, params: object, timeoutMs = TIMEOUT_MS): Promise<T> {
    const isFinal = ({ payload }: Response) =>
      (payload as { status?: string } | undefined)?.status !== "accepted";
    return this.exchange(method, params, timeoutMs, isFinal);
  }

  /** The payload of the first such event, past or future. */
  async event<T = unknown>(
    name: string,
    matches: (payload: T) => boolean = () => true,
    timeoutMs = TIMEOUT_MS,
  ): Promise<T> {
    const find = () =>
      this.events.find(({ event, payload }) => event === name && matches(payload as T));
    return (await this.arrival(`the event ${name}`, find, timeoutMs)).payload as T;
  }

  close(): void {
    this.socket.close();
  }

  private async exchange<T>(
    method: string,
    params: object,
    timeoutMs: number,
    isAnswer: (response: Response) => boolean,
  ): Promise<T> {
    const id = randomUUID();
    this.socket.send(JSON.stringify({ type: "req", id, method, params }));
    const find = () => this.responses.find((response) => response.id === id && isAnswer(response));
    const response = await this.arrival(`an answer to ${method}`, find, timeoutMs);
    if (!response.ok) throw new RpcError(method, response.error);
    return response.payload as T;
  }

  private arrival<T extends object>(what: string, find: () => T | undefined, timeoutMs: number) {
    const check = () => {
      const frame = find();
      if (!frame && this.closed) throw new Error(`${this.closed} before ${what}`);
      return frame;
    };
    return waitFor(what, check, timeoutMs);
  }
}
