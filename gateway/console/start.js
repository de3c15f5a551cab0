// The page that starts a chat.

import { post } from "./api.js";
import { composerView, deliver } from "./composer.js";
import { drawerButton } from "./dialogs.js";
import { chatAddress, h } from "./dom.js";

/** An id that a person can recognise in the list: the first words, and a few digits to keep it apart. */
function idFor({ text, key }) {
  const words = text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ["chat"];
  return `${[...words.slice(0, 4).join("-")].slice(0, 32).join("")}-${key.slice(0, 6)}`;
}

export function startPage(caller) {
  const id = h("input", { placeholder: "from the first words", spellcheck: "false" });
  const agent = h("input", { placeholder: "the worker's default", spellcheck: "false" });

  async function submit(message) {
    const chat = id.value.trim() || idFor(message);
    await post("chats", { id: chat, agent: agent.value.trim() || undefined });
    await deliver(chat, message);
    location.hash = chatAddress(chat);
  }

  const composer = composerView("new", submit);
  const page = h(
    "main.start",
    h("header.bar", drawerButton("chats", "Show chats", "menu")),
    h(
      ".column",
      h("img", { src: "console/mark.svg", alt: "" }),
      h("h1", "Start a chat"),
      h("p", "It goes on when you close this tab, and wakes when it has to."),
      composer.element,
      h(".options", h("label", "Chat id", id), caller.may_set.includes("agent") && h("label", "Agent", agent)),
    ),
  );
  return { elements: [page], focus: composer.focus, close() {} };
}
