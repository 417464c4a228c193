// Usage: node hand_off.mjs CONFIG sdk-1|legacy|auto|2026-07-28
// Takes a task from the owner, hands it to @shouter, and passes the result back.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

const [config, mode] = process.argv.slice(2);
const server = JSON.parse(readFileSync(config, "utf8")).mcpServers.crewline;

const modules =
  mode === "sdk-1"
    ? ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"]
    : ["client", "client/stdio"];
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))),
);

const negotiation = { "sdk-1": {}, legacy: {}, auto: { versionNegotiation: { mode } } };
const client = new Client(
  { name: "hand-off", version: "1" },
  negotiation[mode] ?? { versionNegotiation: { mode: { pin: mode } } },
);
const transport = server.url
  ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
  : new StdioClientTransport(server);
await client.connect(transport);

async function call(name, args, options) {
  const params = { name, arguments: args };
  const result = await (mode === "sdk-1"
    ? client.callTool(params, undefined, options)
    : client.callTool(params, options));
  assert(!result.isError, result.content[0].text);
  return result.content[0].text;
}

const { tools } = await client.listTools();
const mail = await call("my_tasks", {});
// A wait that the client has given up must not take the result.
await assert.rejects(call("my_tasks", { wait_seconds: 600 }, { timeout: 300 }), /timed out/i);
await call("send_message", { to: "shouter", kind: "task", body: mail.match(/<.*>/)[0] });
const result = await call("my_tasks", { wait_seconds: 30 });
await call("complete_task", { task_id: mail.match(/tsk_\w+/)[0], result: result.match(/<[A-Z ]*>/)[0] });

const version = client.getNegotiatedProtocolVersion?.() ?? transport.protocolVersion;
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), version }));
await client.close();
