// Reads a case from stdin, and prints the answer.
import { json } from "node:stream/consumers";
import OpenAI from "openai";

const { question, stream } = await json(process.stdin);
const lookUp = {
  name: "look_up",
  parameters: { type: "object", properties: { order: { type: "string" } }, required: ["order"] },
  parse: JSON.parse,
  function: ({ order }) => `${order} is in bay ${order % 7}`,
};
const run = new OpenAI().chat.completions.runTools({
  model: "gpt-5.4",
  messages: [{ role: "user", content: question }],
  tools: [{ type: "function", function: lookUp }],
  stream,
});
console.log(await run.finalContent());
