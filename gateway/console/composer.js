// Where a person writes. What is typed stays, also over a reload, until the gateway has taken it.

import { chatPath, post } from "./api.js";
import { button, fill, h, icon } from "./dom.js";
import { randomId } from "./format.js";

/** Send a composer's message to a chat. Returns the prompt's id. */
export async function deliver(chat, { text, files, steer, key }) {
  if (!files.length) return (await post(chatPath(chat, steer ? "steer" : "send"), { content: text }, key)).prompt_id;
  const form = new FormData();
  form.append("text", text);
  form.append("steer", steer);
  for (const file of files) form.append("file", file);
  return (await post(chatPath(chat, "attach"), form, key)).prompt_id;
}

export function composerView(name, submit, abort) {
  const saved = JSON.parse(sessionStorage.getItem(`draft ${name}`)) ?? {};
  // The key changes only with the message, so sending again after a lost answer cannot double it.
  let key = saved.key ?? randomId(10);
  let files = [];
  let sending = false;

  const input = h("textarea", { "aria-label": "Message", placeholder: "Message the agent", rows: 1 }, saved.text);
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: () => add(picker.files) });
  const [chips, problem, hint] = [h(".chips"), h("p.problem", { role: "alert" }), h("span.hint")];
  const send = button("Send", "send", () => go(false), ".primary.bare");
  const steer = button("Steer", "steer", () => go(true));
  const stop = button("Abort", "stop", () => abort());
  const attach = button("Attach files", "attach", () => picker.click(), ".quiet.bare");
  const element = h(".composer", chips, input, problem, h(".row", attach, picker, hint, stop, steer, send));

  function changed() {
    key = randomId(10);
    problem.textContent = "";
    show();
    sessionStorage.setItem(`draft ${name}`, JSON.stringify({ text: input.value, key }));
  }

  function show() {
    send.disabled = steer.disabled = sending || !(input.value.trim() || files.length);
    const remove = (file) => () => {
      files = files.filter((each) => each !== file);
      changed();
    };
    const chip = (file) => [icon("file"), file.name, button(`Remove ${file.name}`, "close", remove(file), ".quiet.bare")];
    fill(chips, files.map((file) => h("span.chip", chip(file))));
  }

  function add(more) {
    files = [...files, ...more];
    picker.value = "";
    changed();
  }

  async function go(steering) {
    if (send.disabled) return;
    const message = { text: input.value, files, steer: steering, key };
    sending = true;
    show();
    try {
      await submit(message);
      // Whatever was typed while it was on its way is the start of the next message.
      if (input.value.startsWith(message.text)) input.value = input.value.slice(message.text.length);
      files = files.filter((file) => !message.files.includes(file));
      changed();
    } catch (error) {
      problem.textContent = `${error.message} Your message is kept.`;
    }
    sending = false;
    show();
    input.focus();
  }

  input.addEventListener("input", changed);
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    const steering = event.ctrlKey || event.metaKey;
    // A touch keyboard has no Shift+Enter, so there Enter is a new line.
    if (!steering && matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    go(steering);
  });
  input.addEventListener("paste", ({ clipboardData }) => clipboardData.files.length && add(clipboardData.files));
  element.addEventListener("dragover", (event) => event.preventDefault());
  element.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    add(event.dataTransfer.files);
  });

  function update(inTurn) {
    steer.hidden = stop.hidden = !inTurn;
    hint.textContent = inTurn ? "Enter queues · Ctrl+Enter steers" : "Enter sends · Shift+Enter adds a line";
  }

  show();
  update(false);
  return { element, update, focus: () => input.focus() };
}
