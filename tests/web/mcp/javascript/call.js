// Calls the desk with an official client, and prints what it saw. Arguments: "1" or "2" for the SDK, a URL, a token.
const [sdk, url, token] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  sdk === "2"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      };

const client = new Client({ name: "test", version: "1" }, sdk === "2" ? { versionNegotiation: { mode: "auto" } } : {});
const requestInit = { headers: { authorization: `Bearer ${token}` } };
const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit });
await client.connect(transport);

const call = (name, args, options) =>
  sdk === "2"
    ? client.callTool({ name, arguments: args }, options)
    : client.callTool({ name, arguments: args }, undefined, options);
const say = (value) => console.log(JSON.stringify(value));
const input = process.stdin[Symbol.asyncIterator]();

const { tools } = await client.listTools();
const loud = await call("loud", { letters: [{ name: "a.bin", media_type: "application/zip", jitney_base64: "AGhp" }] });
const { contents } = await client.readResource({ uri: loud.content[1].uri });
const progress = [];
const onprogress = ({ message }) => progress.push(message);
const timeout = await call("check_then_pay", { amount: 7 }, { timeout: 1000, onprogress }).catch(String);
say({
  version: transport.protocolVersion,
  readOnly: tools.filter((tool) => tool.annotations.readOnlyHint).map((tool) => tool.name),
  file: contents[0].blob,
  progress,
  timeout,
});

await input.next();
const { task_id } = (await call("check_then_pay", { amount: 7 })).structuredContent;
say((await call("jitney_follow", { task_id, wait_seconds: 30 })).structuredContent);
await client.close();
process.exit();
