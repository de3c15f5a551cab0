// The page of one chat: its header, transcript, queue, what waits for a person, composer and details.

import { chatPath, download, post, remove } from "./api.js";
import { RECEIPT, approvalCard, isUnsure } from "./approvals.js";
import { showAttention } from "./attention.js";
import { composerView, deliver } from "./composer.js";
import { detailsView } from "./details.js";
import { confirmed, drawerButton } from "./dialogs.js";
import { button, chatAddress, h, keyed, redraw } from "./dom.js";
import { draft, forget } from "./drafts.js";
import { Feed } from "./feed.js";
import { plural, randomId } from "./format.js";
import { questionCard } from "./questions.js";
import { queueView } from "./queue.js";
import { health } from "./rows.js";
import { editSettings, maySetAny } from "./settings.js";
import { transcriptView } from "./transcript.js";

export function chatPage(id, caller, onStateChange) {
  let frame = 0;
  let state = null;
  let refusal = null;
  const feed = new Feed(id, () => (frame ||= requestAnimationFrame(update)));

  async function attempt(work) {
    refusal = null;
    const result = await work().catch((error) => void (refusal = error));
    feed.onChange();
    return result;
  }

  async function signal(name, body, query) {
    const result = await post(chatPath(id, name), body, null, query);
    feed.refresh();
    return result;
  }

  const control = (name, body, query) => attempt(() => signal(name, body, query));
  const actions = {
    attempt,
    control,
    // A prompt needs no worker, so the composer shows before the first status does.
    allowed: () => feed.status?.may_control ?? true,
    edit: (text) => composer.append(text),
    settings: (maySetAny(caller) || caller.may_add_mcp_servers) && (() => attempt(() => editSettings(id, caller, !id.startsWith("~")))),
    download: (file) => attempt(() => download(id, file)),
    resume: () => control("resume"),
    retry: () => control("retry"),
    dismiss: (which) => control("dismiss", which),
    cancelAlarm: (alarm) => control("cancel_alarm", { id: alarm }),
    fork: (chat, turn) =>
      attempt(async () => {
        const name = `${feed.status.own_id.replace(/^~+|-fork-\w+$/g, "").slice(0, 120)}-fork-${randomId(3)}`;
        await post("chats", { id: name, fork_from: { chat, turn } });
        if (header.isConnected) location.hash = chatAddress(name);
      }),
    async switchBranch(number) {
      const effect = "The agent goes on from that branch's end, with its files. The running turn, and jobs and alarms begun since, end.";
      if (await confirmed(`Switch to branch ${number}?`, effect, "Switch")) await control("switch_branch", { number });
    },
    async rewind(turn) {
      const effect = "The agent forgets the later turns, and its files go back. The running turn, and jobs and alarms begun since, end.";
      const state = h("input", { type: "checkbox" });
      const choice = h("label.choice", state, "Also take back its memory and skill state");
      if (await confirmed(`Rewind to turn ${turn}?`, effect, "Rewind", choice)) await control("rewind", { turn, state: state.checked });
    },
  };

  async function erase() {
    const effect = "Its transcript, attachments, alarms and delegations go for good. Its forks stay.";
    if (!(await confirmed(`Delete ${feed.status.own_id}?`, effect, "Delete"))) return;
    await attempt(async () => {
      await remove(chatPath(id));
      forget(([, chat]) => chat === id);
      if (header.isConnected) location.hash = "#/";
    });
  }

  async function submit(message) {
    transcript.follow();
    await deliver(id, message);
    // A message starts a closed chat again, so until the next status it must not look lost.
    if (feed.status?.state !== "closed") feed.onChange();
    feed.refresh();
  }

  const transcript = transcriptView(feed, actions);
  const details = detailsView(feed, actions);
  const composer = composerView(draft("message", id), submit, () => control("abort"));
  const queue = queueView(feed, actions);
  const [title, facts, approvals] = [h("h1", { dir: "auto" }, id), h(".facts"), h(".approvals")];
  const [attention, questions] = [h(".approvals"), h(".approvals")];
  const problem = h("p.problem.boxed", { role: "alert" });
  const pause = button("Pause", "pause", () => control("pause"), ".quiet");
  const resume = button("Resume", "play", actions.resume, ".primary");
  const fork = button("Fork", "fork", () => actions.fork(id, null), ".quiet");
  const trash = button("Delete chat", "delete", erase, ".quiet.bare");
  const header = h(
    "header.bar",
    drawerButton("chats", "Show chats", "menu"),
    h(".title", title, facts),
    [pause, resume, fork, trash],
    drawerButton("details", "Show details", "panel"),
  );
  const dock = h(".dock", h(".column", problem, h(".held", attention, questions, approvals, queue.element), composer.element));

  function isInTurn() {
    const [{ status }, last] = [feed, feed.entries.at(-1)];
    if (!status || status.state === "closed") return false;
    return status.state === "running" || (last?.chat_id === status.id && last.turn > status.turns);
  }

  function showStatus(status) {
    const inTurn = isInTurn();
    title.textContent = status.own_id;
    const whose = id.startsWith("~") && status.caller_name;
    redraw(facts, [status.state, status.agent, status.turns, status.attention, inTurn, whose], () => [
      health(status),
      whose && h("span", { dir: "auto" }, whose),
      status.agent && h("span", status.agent),
      h("span", inTurn ? `turn ${status.turns + 1}` : plural(status.turns, "turn")),
      status.parent && h("a", { href: chatAddress(status.parent) }, `for ${status.parent}`),
    ]);
    // A decision that came too late is shown by the page, since its card is about to go.
    const settle = (name) => async (body) => {
      const receipt = await control(name, body, RECEIPT);
      if (receipt || !refusal || !isUnsure(refusal)) return receipt;
      const error = refusal;
      refusal = null;
      throw error;
    };
    const { approvals: calls, questions: asked } = status.may_decide ? status : { approvals: [], questions: [] };
    const since = ({ call_id }) => status.attention.find((each) => each.kind === "approval" && each.id === call_id)?.since;
    const callOf = (each) => `${each.call_id} ${since(each)}`;
    const cards = keyed(approvals, calls, callOf, (each) => approvalCard(each, id, since(each), settle("decide"), caller));
    for (const each of calls) cards.get(callOf(each)).show(each);
    keyed(questions, asked, (each) => each.id, (each) => questionCard(each, settle("answer"), id));
    const waiting = status.approvals.map((each) => each.call_id);
    forget(([kind, chat, call]) => kind === "approval" && chat === id && !waiting.includes(call));
    showAttention(attention, status, actions);
    composer.update(inTurn);
    if (state !== (state = status.state)) onStateChange();
  }

  function update() {
    frame = 0;
    const { status } = feed;
    if (feed.isGone) {
      details.element.hidden = true;
      return header.parentElement?.replaceChildren(h("header.bar", header.firstChild, h(".title", title)), h("p.blank", "This chat has been deleted."));
    }
    transcript.update();
    details.update();
    if (status) showStatus(status);
    queue.update(isInTurn());
    const focused = document.activeElement;
    trash.hidden = fork.hidden = !status || !actions.allowed();
    pause.hidden = fork.hidden || ["paused", "closed"].includes(status.state);
    resume.hidden = fork.hidden || status.state !== "paused";
    if (focused.hidden) (focused === pause ? resume : pause).focus();
    composer.element.hidden = !actions.allowed();
    // A gateway that is down, or wants a token, is shown for the whole page.
    const shown = refusal ?? Object.values(feed.problems).find((error) => error.status > 401);
    problem.textContent = shown?.message ?? "";
  }

  update();
  return {
    elements: [h("main", header, transcript.element, dock), details.element],
    focus: composer.focus,
    close: () => feed.close(),
  };
}
