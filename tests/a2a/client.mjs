// Drives a crew with the official JavaScript client, and prints what it saw as JSON.
import { SendMessageRequest, StreamResponse, Task } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "@a2a-js/sdk/client";

const [url, token] = process.argv.slice(2);
const fetchImpl = (input, init) => {
  const headers = new Headers(init?.headers);
  headers.set("authorization", `Bearer ${token}`);
  return fetch(input, { ...init, headers });
};
const client = await new ClientFactory({
  transports: [new JsonRpcTransportFactory({ fetchImpl })],
  cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
}).createFromUrl(url);

const request = (messageId, parts, fields) =>
  SendMessageRequest.fromJSON({ message: { messageId, role: "ROLE_USER", parts, ...fields } });
const send = async (...message) => Task.toJSON(await client.sendMessage(request(...message)));
const skill = (name) => ({ metadata: { skill: name } });
const seen = { skills: (await client.getAgentCard()).skills.map(({ id }) => id), stream: [] };

const letter = { raw: btoa("hello"), filename: "note.txt", metadata: { parameter: "letter" } };
seen.shouted = await send("js-1", [letter], skill("shout"));
seen.asked = await send("js-2", [{ text: "A shirt" }], skill("tailor"));
for await (const event of client.sendMessageStream(request("js-3", [{ text: "large" }], { taskId: seen.asked.id }))) {
  seen.stream.push(StreamResponse.toJSON(event));
}
seen.answered = await send("js-4", [{ data: 2 }], { taskId: seen.asked.id });
const { id } = await send("js-5", [{ text: "A shirt" }], skill("tailor"));
seen.cancelled = Task.toJSON(await client.cancelTask({ id }));
seen.unknown = await client.getTask({ id: "nobody" }).catch((error) => error.name);
console.log(JSON.stringify(seen));
