// The real clients of both protocols, behind one interface. Each line of stdin is a call of one method.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.argv[2]}/`);
const ai = require("ai");
const { Chat } = require("@ai-sdk/react");
const { HttpAgent } = require("@ag-ui/client");

const newId = () => crypto.randomUUID();
const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
// The clients warn of much that they then pass over.
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

class AiSdk {
  constructor({ url, id, headers, tools }) {
    this.api = `${url}/v1/ai-sdk`;
    this.headers = headers;
    this.requests = 0;
    const body = { tools: Object.fromEntries(tools.map(({ name, ...rest }) => [name, rest])) };
    const counted = (...request) => (this.requests++, fetch(...request));
    this.asked = [];
    this.chat = new Chat({
      id,
      transport: new ai.DefaultChatTransport({ api: this.api, headers, body, fetch: counted }),
      onToolCall: ({ toolCall }) => void this.asked.push(toolCall),
      sendAutomaticallyWhen: (state) =>
        ai.lastAssistantMessageIsCompleteWithApprovalResponses(state) || ai.lastAssistantMessageIsCompleteWithToolCalls(state),
    });
  }

  async ended(request) {
    await request;
    // An automatic request begins a moment later.
    do await new Promise((resolve) => setTimeout(resolve, 20));
    while (["submitted", "streaming"].includes(this.chat.status));
    await ai.validateUIMessages({ messages: this.chat.messages.filter((each) => each.parts.length) }).catch((error) => {
      if (this.chat.messages.length) throw error;
    });
    return this.chat.error?.message ?? null;
  }

  send(text, files = []) {
    const parts = files.map(({ name, type, data }) => ({ type: "file", filename: name, mediaType: type, url: `data:${type};base64,${data}` }));
    return this.ended(this.chat.sendMessage({ text, files: parts }));
  }

  async load() {
    this.chat.messages = (await (await fetch(`${this.api}/${this.chat.id}/messages`, { headers: this.headers })).json()).messages;
    return this.resume();
  }

  resume = () => this.ended(this.chat.resumeStream());
  regenerate = () => this.ended(this.chat.regenerate());
  edit = (index, text) => this.ended(this.chat.sendMessage({ text, messageId: this.chat.messages.filter((each) => each.role === "user")[index].id }));

  repeat() {
    this.chat.messages = this.chat.messages.slice(0, this.chat.messages.findLastIndex((each) => each.role === "user") + 1);
    return this.ended(this.chat.sendMessage());
  }

  needs() {
    const parts = this.chat.lastMessage.parts.filter(ai.isToolUIPart);
    return parts.flatMap((part) => {
      if (part.state === "approval-requested") return [{ kind: "approval", about: ai.getToolName(part), id: part.approval.id }];
      if (part.state !== "input-available" || !this.asked.some((each) => each.toolCallId === part.toolCallId)) return [];
      const isQuestion = part.type === "tool-question";
      return [{ kind: isQuestion ? "question" : "tool", about: isQuestion ? part.input.question : ai.getToolName(part), id: part.toolCallId }];
    });
  }

  async respond(...values) {
    for (const [index, { kind, id }] of this.needs().entries()) {
      if (kind === "approval") await this.chat.addToolApprovalResponse({ id, approved: values[index] });
      else await this.chat.addToolOutput({ toolCallId: id, output: values[index] });
    }
    return this.ended();
  }

  shown() {
    return this.chat.messages.flatMap(({ role, parts }) =>
      parts.flatMap((part) => {
        if (part.type === "file") return [["file", part.url.startsWith("data:") ? "attached" : part.url]];
        if (!ai.isToolUIPart(part)) return [[role === "user" ? "user" : part.type, part.text]];
        if (part.toolCallId.startsWith("need-")) return [];
        const result = part.state === "output-denied" ? "denied" : (part.errorText ?? part.output);
        return [["call", ai.getToolName(part), part.input], ...(result === undefined ? [] : [["result", text(result)]])];
      }),
    );
  }
}

class AgUi {
  constructor({ url, id, headers, tools }) {
    this.tools = tools;
    this.requests = 0;
    this.pending = [];
    this.agent = new HttpAgent({ url: `${url}/v1/ag-ui`, threadId: id, headers, fetch: (...request) => (this.requests++, fetch(...request)) });
  }

  async run(parameters = {}) {
    let error = null;
    const subscriber = {
      onRunErrorEvent: ({ event }) => void (error = event.message),
      onRunFinishedEvent: ({ event }) => void (this.pending = event.outcome.pendingToolCallIds ?? []),
    };
    // This page leaves open whatever it does not respond to.
    const resume = this.agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved" }));
    await this.agent.runAgent({ tools: this.tools, resume, ...parameters }, subscriber).catch((failure) => (error ??= failure.message));
    return error;
  }

  send(text, files = []) {
    const parts = files.map(({ name, type, data }) => ({ type: "document", source: { type: "data", value: data, mimeType: type }, metadata: { filename: name } }));
    this.agent.addMessage({ id: newId(), role: "user", content: files.length ? [...parts, { type: "text", text }] : text });
    return this.run();
  }

  upTo(index) {
    const message = this.agent.messages.filter((each) => each.role === "user").at(index);
    this.agent.setMessages(this.agent.messages.slice(0, this.agent.messages.indexOf(message) + 1));
    return this.agent.messages.at(-1);
  }

  load = () => this.run();
  resume = () => this.run();
  repeat = () => (this.upTo(-1), this.run());
  regenerate = () => (this.upTo(-1), this.run({ forwardedProps: { regenerate: true } }));

  edit(index, content) {
    const { id } = Object.assign(this.upTo(index), { content });
    return this.run({ forwardedProps: { replaces: id } });
  }

  needs() {
    const calls = this.agent.messages.flatMap((each) => each.toolCalls ?? []);
    return [
      ...this.agent.pendingInterrupts.map(({ id, reason, message, metadata }) =>
        reason === "tool_call" ? { kind: "approval", about: metadata.tool, id } : { kind: "question", about: message, id },
      ),
      ...this.pending.map((id) => ({ kind: "tool", about: calls.find((each) => each.id === id).function.name, id })),
    ];
  }

  respond(...values) {
    const resume = [];
    for (const [index, { kind, id }] of this.needs().entries()) {
      if (kind === "tool") this.agent.addMessage({ id: newId(), role: "tool", toolCallId: id, content: text(values[index]) });
      else resume.push({ interruptId: id, status: "resolved", payload: kind === "approval" ? { approved: values[index] } : values[index] });
    }
    return this.run({ resume });
  }

  shown() {
    return this.agent.messages.flatMap(({ role, content, toolCalls = [] }) => {
      if (role === "activity") return [["file", content.url]];
      if (role === "tool") return [["result", content.startsWith("The call was denied") ? "denied" : content]];
      if (Array.isArray(content)) return content.map((part) => (part.type === "text" ? ["user", part.text] : ["file", part.source.type === "url" ? part.source.value : "attached"]));
      const calls = toolCalls.map(({ function: call }) => ["call", call.name, JSON.parse(call.arguments)]);
      return [...(content ? [[role === "assistant" ? "text" : role, content]] : []), ...calls];
    });
  }
}

const pages = new Map();

async function call({ page, method, args }) {
  if (method === "open") return void pages.set(page, new { "ai-sdk": AiSdk, "ag-ui": AgUi }[args[0]](args[1]));
  if (method === "warnings") return warnings.splice(0);
  const member = pages.get(page)[method];
  return typeof member === "function" ? member.apply(pages.get(page), args) : member;
}

for await (const line of createInterface({ input: process.stdin })) {
  const { number, ...request } = JSON.parse(line);
  call(request).then(
    (value) => console.log(JSON.stringify({ number, value })),
    (error) => console.log(JSON.stringify({ number, error: `${error.stack} ${error.cause?.message}` })),
  );
}
process.exit();
