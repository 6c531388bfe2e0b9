// A LangGraph agent that knows nothing of Belay but its standard input. Its argument is the model.
import { readFileSync } from "node:fs";
import { ChatAnthropic } from "@langchain/anthropic";
import { tool } from "@langchain/core/tools";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";

const double = tool(({ n }) => String(2 * n), {
  name: "double",
  description: "Doubles a number.",
  schema: { type: "object", properties: { n: { type: "number" } }, required: ["n"] },
});
const model = new ChatAnthropic({ model: process.argv[2] }).bindTools([double]);
const graph = new StateGraph(MessagesAnnotation)
  .addNode("model", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
  .addNode("tools", new ToolNode([double]))
  .addEdge(START, "model")
  .addConditionalEdges("model", toolsCondition)
  .addEdge("tools", "model")
  .compile();

const { description } = JSON.parse(readFileSync(0, "utf8"));
const { messages } = await graph.invoke({ messages: [{ role: "user", content: description }] });
console.log(messages.at(-1).text);
