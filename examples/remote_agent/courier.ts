// An A2A agent that books a parcel. It knows nothing of Jitney.
import { randomUUID } from "node:crypto";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import type { AgentExecutor, ExecutionEventBus, RequestContext } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import express from "express";

class Courier implements AgentExecutor {
  /** The context of each task that has not ended. */
  private readonly open = new Map<string, string>();

  async execute({ taskId, contextId, task, userMessage }: RequestContext, bus: ExecutionEventBus) {
    this.open.set(taskId, contextId);
    const status = { state: "TASK_STATE_SUBMITTED" };
    bus.publish(AgentEvent.task(task ?? Task.fromJSON({ id: taskId, contextId, status })));
    this.report(bus, taskId, "TASK_STATE_WORKING");

    const said = userMessage.parts.map(({ content }) => (content?.$case === "text" ? content.value : "")).join(" ");
    const service = /\b(standard|express)\b/i.exec(said)?.[1].toLowerCase();
    if (!service) {
      this.report(bus, taskId, "TASK_STATE_INPUT_REQUIRED", "Standard or express?");
      return;
    }

    const words = ["The ", "parcel ", "goes ", "by ", `${service}.`];
    for (const [index, text] of words.entries()) {
      await sleep(50); // This stands for real work.
      if (!this.open.has(taskId)) return;
      const artifact = { artifactId: "booking", parts: [{ text }] };
      const update = { taskId, contextId, artifact, append: index > 0, lastChunk: index === words.length - 1 };
      bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON(update)));
    }
    this.report(bus, taskId, "TASK_STATE_COMPLETED");
    this.open.delete(taskId);
  }

  async cancelTask(taskId: string, bus: ExecutionEventBus) {
    this.report(bus, taskId, "TASK_STATE_CANCELED");
    this.open.delete(taskId);
  }

  private report(bus: ExecutionEventBus, taskId: string, state: string, text?: string) {
    const message = text && { messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text }] };
    const status = { state, message, timestamp: new Date().toISOString() };
    const update = TaskStatusUpdateEvent.fromJSON({ taskId, contextId: this.open.get(taskId), status });
    bus.publish(AgentEvent.statusUpdate(update));
  }
}

const app = express();
const server = app.listen(Number(process.env.PORT ?? 41241), "127.0.0.1", (error) => {
  if (error) throw error;
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const card = AgentCard.fromJSON({
    name: "Courier",
    description: "Books parcels.",
    version: "1",
    supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
    capabilities: { streaming: true },
    defaultInputModes: ["text/plain"],
    defaultOutputModes: ["text/plain"],
    skills: [{ id: "book", name: "Book a parcel", description: "By standard or express.", tags: ["shipping"] }],
  });
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), new Courier());
  app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
  app.use("/rpc", jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
  console.log(url);
});
