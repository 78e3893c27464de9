// Scripted loopback servers, for what a real API server cannot be made to do or to report.
import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createSecureServer, type Http2ServerRequest, type Http2ServerResponse } from "node:http2";
import { createServer as createHttpsServer } from "node:https";
import { connect, createServer, type Server, type Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { type ConnectOptions, connectCluster } from "../../../src/kube/connect.js";
import type { Timing } from "../../../src/kube/timing.js";
import { createAuthority, type KeyPair } from "../../../src/sandbox/certificates.js";
import { cleanUp } from "../../support/cleanup.js";
import { tempFile } from "../../support/files.js";
import { listen as listenOnLoopback } from "../../support/loopback.js";

export const authority = createAuthority("test");
export const base64 = (text: string) => Buffer.from(text).toString("base64");

export type Handler = (request: Http2ServerRequest, response: Http2ServerResponse) => unknown;
export type Protocol = "h2" | "http/1.1" | "plain";

/** Listens on loopback until the file's last test. `sockets` are those now open. */
export async function listen(server: Server) {
  const sockets = new Set<Socket>();
  const counts = { connections: 0 };
  server.on("connection", (socket: Socket) => {
    counts.connections++;
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
  });
  return { port: (await listenOnLoopback(server)).port, sockets, counts };
}

export async function serve(
  handler: Handler,
  options: { protocol?: Protocol; streams?: number; hosts?: string[]; identity?: KeyPair } = {},
) {
  const { protocol = "h2", streams = 100, hosts = ["127.0.0.1", "api.cluster.test"] } = options;
  const tls = {
    ...(options.identity ?? authority.issue({ name: "server", hosts })),
    ca: authority.cert,
    requestCert: true,
    rejectUnauthorized: false,
  };
  const server = {
    h2: () =>
      createSecureServer({
        ...tls,
        allowHTTP1: true,
        maxSendHeaderBlockLength: 1 << 20,
        settings: { maxConcurrentStreams: streams },
      }),
    "http/1.1": () => createHttpsServer(tls),
    plain: () => createHttpServer(),
  }[protocol]() as Server;
  const listening = await listen(server.on("request", handler));
  return { ...listening, url: `${protocol === "plain" ? "http" : "https"}://127.0.0.1:${listening.port}` };
}

export function answer(response: Http2ServerResponse, body: unknown, status = 200, headers = {}): void {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify(body));
}

export const status = (code: number, message: string, rest = {}) => ({ kind: "Status", code, message, ...rest });

/** Answers with who the client says it is, and how it got here. */
export const mirror: Handler = (request, response) => {
  const socket = request.socket as TLSSocket;
  const headers = Object.entries(request.headers).filter(([name]) => /^(authorization|impersonate-)/.test(name));
  answer(response, {
    path: request.url.replace(/\?.*/, ""),
    certificate: socket.getPeerCertificate?.().subject?.CN,
    serverName: socket.servername || undefined,
    ...Object.fromEntries(headers),
  });
};

/** A kubeconfig with one context, `main`, that trusts the test authority. */
export function kubeconfig(server: string, user: object = {}, cluster: object = {}, context: object = {}): string {
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": "main",
    clusters: [{ name: "main", cluster: { server, "certificate-authority-data": base64(authority.cert), ...cluster } }],
    users: [{ name: "main", user }],
    contexts: [{ name: "main", context: { cluster: "main", user: "main", ...context } }],
  });
}

export async function open(options: ConnectOptions, timing?: Partial<Timing>) {
  const cluster = await connectCluster(options, timing);
  cleanUp(() => cluster.close());
  return cluster;
}

export const openText = (text: string, options: ConnectOptions = {}, timing?: Partial<Timing>) =>
  open({ kubeconfig: tempFile(text, "config"), ...options }, timing);

function join(client: Socket, port: number): void {
  const upstream = connect(port, "127.0.0.1").on("error", () => client.destroy());
  client
    .on("close", () => upstream.destroy())
    .pipe(upstream)
    .pipe(client);
}

/** A CONNECT proxy that notes what it is asked for, and joins every client to one loopback port. */
export async function httpProxy(port: number, options: { tls?: boolean; refuse?: boolean } = {}) {
  const asked: { target?: string; login?: string }[] = [];
  const server = options.tls
    ? createHttpsServer(authority.issue({ name: "proxy", hosts: ["127.0.0.1"] }))
    : createHttpServer();
  server.on("connect", (request, client: Socket) => {
    asked.push({ target: request.url, login: request.headers["proxy-authorization"] });
    if (options.refuse) return client.end("HTTP/1.1 407 Who are you\r\n\r\n");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    join(client, port);
  });
  return { asked, ...(await listen(server)) };
}

/** The same over SOCKS5, with a login. */
export async function socksProxy(port: number) {
  const asked: string[] = [];
  const server = createServer(async (client) => {
    for (const reply of [
      [5, 2],
      [1, 0],
      [5, 0, 0, 1, 0, 0, 0, 0, 0, 0],
    ]) {
      asked.push((await once(client, "data"))[0].toString("latin1"));
      client.write(Buffer.from(reply));
    }
    join(client, port);
  });
  return { asked, ...(await listen(server)) };
}

/** Forwards bytes to a loopback port. After `freeze`, the connections open then carry nothing more and stay open. */
export async function relay(port: number) {
  const listening = await listen(createServer((client) => join(client, port)));
  const freeze = () => {
    for (const socket of listening.sockets) {
      socket.unpipe().resume();
      socket.write = () => true;
    }
  };
  return { ...listening, freeze };
}
