// A stock useChat page. Each person who logs in has one chat, with the id "main".

import { useChat } from "@ai-sdk/react";
import * as ai from "ai";
import { useEffect } from "react";
import { createRoot } from "react-dom/client";

const [api, id] = ["/agent/v1", "main"];
const transport = new ai.DefaultChatTransport({ api: `${api}/ai-sdk` });
const post = (path, body) =>
  fetch(`${api}/${path}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

function Chat({ history }) {
  const chat = useChat({
    id,
    transport,
    messages: history.messages,
    resume: true,
    sendAutomaticallyWhen: (state) =>
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(state) || ai.lastAssistantMessageIsCompleteWithToolCalls(state),
  });
  const busy = chat.status === "submitted" || chat.status === "streaming";

  // While the page is at rest, a turn that an alarm or another tab begins is followed too.
  useEffect(() => {
    if (busy) return;
    const events = new EventSource(`${api}/chats/${id}/events?after=${history.cursor}`);
    const follow = (event) => {
      history.cursor = event.lastEventId;
      if (JSON.parse(event.data).prompt_ids?.includes(chat.messages.findLast((each) => each.role === "user")?.id)) return;
      events.close();
      loadHistory().then((latest) => {
        history.cursor = latest.cursor;
        chat.setMessages(latest.messages);
        chat.resumeStream();
      });
    };
    events.addEventListener("turn_started", follow);
    return () => events.close();
  }, [busy]);

  return (
    <>
      {chat.messages.map((message) => (
        <article key={message.id} className={message.role}>
          {message.parts.map((part, index) => <Part key={index} part={part} chat={chat} />)}
        </article>
      ))}
      {chat.error && <p role="alert">{chat.error.message} <button onClick={() => chat.resumeStream()}>Reconnect</button></p>}
      <form action={(form) => void chat.sendMessage({ text: form.get("text") })}>
        <input name="text" aria-label="Message" required />
        <button disabled={busy}>Send</button>
        <button type="button" disabled={!busy} onClick={() => post(`chats/${id}/abort`, {})}>Stop</button>
        <button type="button" disabled={busy || !chat.messages.slice(-2).some((each) => each.role === "user")} onClick={() => chat.regenerate()}>Regenerate</button>
      </form>
    </>
  );
}

function Part({ part, chat }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "file") return <a href={part.url}>Download</a>;
  if (!ai.isToolUIPart(part)) return null;
  if (part.type === "tool-question" && part.state === "input-available") {
    const answer = (form) => void chat.addToolOutput({ toolCallId: part.toolCallId, output: form.get("answer") });
    return <form action={answer}><label>{part.input.question} <input name="answer" required /></label></form>;
  }
  const decide = (approved) => () => chat.addToolApprovalResponse({ id: part.approval.id, approved });
  return (
    <code>
      {ai.getToolName(part)} {JSON.stringify(part.input)} {JSON.stringify(part.output ?? part.errorText)}
      {part.state === "approval-requested" && <><button onClick={decide(true)}>Approve</button><button onClick={decide(false)}>Deny</button></>}
    </code>
  );
}

const Login = () => (
  <form method="post" action="/login">
    <input name="user" aria-label="Name" placeholder="Name" required />
    <input name="password" aria-label="Password" placeholder="Password" type="password" required />
    <button>Log in</button>
  </form>
);

const loadHistory = async () => (await fetch(`${api}/ai-sdk/${id}/messages`)).json();

// Only a chat that exists has events, so this starts it, without a turn.
const started = await post("chats", { id });
const root = createRoot(document.querySelector("main"));
root.render(started.status === 401 ? <Login /> : <Chat history={await loadHistory()} />);
