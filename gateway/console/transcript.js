// The scrolling transcript: entries, the draft that is streaming, and what can be done with an ended turn.

import { button, fill, h, icon, keyed, redraw } from "./dom.js";
import { drawEntry } from "./entries.js";
import { markdown } from "./markdown.js";

export function transcriptView(feed, actions) {
  const earlier = button("Show earlier", null, showEarlier, ".earlier");
  const [list, drafts, blank] = [h(".entries"), h(".entries"), h("p.blank")];
  const column = h(".column", earlier, blank, list, drafts);
  const element = h(".transcript", { role: "log", "aria-label": "Transcript", tabindex: 0 }, column);
  let following = true;
  let top = 0;
  let last = [];

  element.addEventListener("scroll", () => {
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
    following = atEnd || (following && element.scrollTop >= top);
    top = element.scrollTop;
  });
  // What somebody has just unfolded should stay where it is.
  column.addEventListener("click", (event) => event.target.closest("summary") && (following = false));
  const resized = new ResizeObserver(() => following && (element.scrollTop = element.scrollHeight));
  [element, column].forEach((each) => resized.observe(each));

  async function showEarlier() {
    following = false;
    await actions.attempt(() => feed.readEarlier());
    const below = element.scrollHeight - element.scrollTop;
    update();
    element.scrollTop = element.scrollHeight - below;
  }

  function turnEnd({ chat, turn, reply, isLast }) {
    const own = chat === feed.id;
    const resumable = isLast && ["failed", "aborted"].includes(reply?.outcome);
    const ending = reply && `Turn ${reply.outcome}${reply.error ? `: ${reply.error.message}` : "."}`;
    return h(
      ".turn-end",
      ending &&
        h(
          ".notice",
          { "data-outcome": reply.outcome },
          icon("warning"),
          h("span", ending),
          resumable && actions.allowed() && button("Carry on", "play", actions.resume),
        ),
      h(
        ".turn-actions",
        h("span", own ? `Turn ${turn}` : `Turn ${turn} of ${chat}`),
        actions.allowed() && [
          button("Fork from here", "fork", () => actions.fork(chat, turn), ".quiet"),
          own && !isLast && button("Rewind to here", "rewind", () => actions.rewind(turn), ".quiet"),
        ],
      ),
    );
  }

  function rows() {
    const ended = feed.events.filter((event) => event.type === "turn_ended");
    const replies = new Map(ended.map((event) => [event.turn, event.reply]));
    return feed.entries.flatMap((entry, index) => {
      const { chat_id: chat, turn } = entry;
      const next = feed.entries[index + 1];
      const own = chat === feed.id;
      const shown = entry.kind === "results" ? [] : [{ key: entry.id, draw: () => drawEntry(entry) }];
      const isOver = next ? next.turn !== turn || next.chat_id !== chat : !own || turn <= feed.status?.turns;
      if (!isOver) return shown;
      const reply = own && replies.get(turn)?.outcome !== "completed" ? replies.get(turn) : null;
      const key = `${entry.id} ${reply?.outcome} ${!next} ${actions.allowed()}`;
      return [...shown, { key, draw: () => turnEnd({ chat, turn, reply, isLast: !next }) }];
    });
  }

  function showCalls() {
    const results = new Map(feed.entries.flatMap((entry) => entry.results ?? []).map((r) => [r.call_id, r]));
    const latest = new Map(feed.events.filter((e) => e.type.startsWith("tool_")).map((e) => [e.call_id, e]));
    const held = new Set(feed.status?.approvals.map((approval) => approval.call_id));
    const jobs = feed.events.filter((event) => event.job?.kind === "delegation").map((event) => event.job.id);
    for (const card of list.querySelectorAll("[data-call]")) {
      const [result, event] = [results.get(card.dataset.call), latest.get(card.dataset.call)];
      let state = feed.status?.state === "closed" ? "unknown" : "running";
      if (result) state = result.is_error ? "failed" : "done";
      else if (event?.is_error) state = "failed";
      if (held.has(card.dataset.call)) state = "approval";
      const said = result?.content.map((block) => block.text?.slice(0, 300)).join() ?? event?.preview ?? "";
      card.show({ state, result, progress: event?.message, job: jobs.find((id) => said.includes(id)) });
    }
  }

  function showDrafts() {
    const open = feed.status?.state === "closed" ? [] : feed.drafts;
    const draw = () =>
      h(
        "article.answer.draft",
        { "aria-busy": "true" },
        h("details.fold.thinking", h("summary", "Thinking", icon("chevron")), h(".inside.plain")),
        h(""),
      );
    const elements = keyed(drafts, open, (draft) => draft.cursor, draw);
    for (const draft of open) {
      const [thought, text] = elements.get(draft.cursor).children;
      thought.hidden = !draft.thinking;
      fill(thought.lastChild, draft.thinking);
      redraw(text, draft.text, () => (draft.text ? markdown(draft.text) : h(".pulse")));
    }
  }

  function update() {
    if (following) feed.trim();
    const now = [feed.entries, feed.events, feed.status];
    if (now.some((each, index) => each !== last[index])) {
      keyed(list, rows(), (row) => row.key, (row) => row.draw());
      showCalls();
    }
    last = now;
    showDrafts();
    earlier.hidden = !feed.more;
    blank.textContent = feed.loaded && !feed.entries.length ? "Nothing has been said yet." : "";
  }

  return { element, update, follow: () => (following = true) };
}
