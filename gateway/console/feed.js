// One chat, kept up to date: its status, the end of its transcript, and the step that is streaming.
//
// The transcript is the truth, and deltas only make a draft. A page of the transcript says up to which cursor
// it is whole, and a draft shows only if it began after that, so no text can show twice.

import { chatPath, coalesced, events, get, sleep } from "./api.js";
import { Sent } from "./sent.js";

const PAGE = 60;
const MOST_ENTRIES = 400;
const MOST_EVENTS = 200;
const POLL = 2500;
const ROUNDS_AT_REST = 12;
const STANDINGS_AT_ONCE = 100;
const OPEN_STATES = ["queued", "approval", "approved", "running"];

export class Feed {
  status = null;
  entries = [];
  more = false;
  loaded = false;
  events = [];
  /** Why the status or the transcript cannot be read, by which. */
  problems = {};
  /** What the gateway says of an entry's calls, and of the turn that it ends, by the entry's id. */
  standing = new Map();
  acts = [];
  branches = [];
  isGone = false;
  #settled = new Set();
  #drafts = [];
  #whole = 0;
  #stop = new AbortController();

  constructor(id, onChange) {
    this.id = id;
    this.sent = new Sent(id);
    this.onChange = onChange;
    this.#follow();
    this.#poll();
  }

  get drafts() {
    return this.#drafts.filter((draft) => draft.cursor > this.#whole);
  }

  close() {
    this.#stop.abort();
  }

  refresh() {
    this.#refreshStatus();
    this.#refreshEntries();
  }

  async readEarlier() {
    const before = this.entries[0].id;
    const page = await get(chatPath(this.id, "transcript"), { before, limit: PAGE });
    await this.#readStanding([...page.entries, this.entries[0]]);
    if (this.entries[0]?.id !== before) return;
    this.entries = [...page.entries, ...this.entries];
    this.more = page.more;
  }

  /** Let go of old entries, which `readEarlier` can fetch again. */
  trim() {
    if (this.entries.length <= MOST_ENTRIES) return;
    this.entries = this.entries.slice(-MOST_ENTRIES / 2);
    this.more = true;
    this.standing = new Map(this.entries.map(({ id }) => [id, this.standing.get(id)]));
    this.#settled = new Set(this.entries.map(({ id }) => id).filter((id) => this.#settled.has(id)));
  }

  #refreshStatus = coalesced(() => this.#try("status", () => this.#readStatus()));
  #refreshEntries = coalesced(() => this.#try("entries", () => this.#readEntries()));
  #refreshStanding = coalesced(() => this.#try("standing", () => this.#readStanding(this.entries)));
  #refreshActs = coalesced(() => this.#try("acts", async () => (this.acts = (await get(chatPath(this.id, "acts"))).acts)));
  #refreshBranches = coalesced(() => this.#try("branches", async () => (this.branches = await get(chatPath(this.id, "branches")))));

  async #try(what, work) {
    if (this.#stop.signal.aborted) return;
    try {
      await work();
      delete this.problems[what];
    } catch (error) {
      this.problems[what] = error;
      if (error.status === 404 && this.status && !this.#stop.signal.aborted) {
        this.isGone = true;
        this.onChange();
        this.close();
      }
    }
    if (!this.#stop.signal.aborted) this.onChange();
  }

  get #queued() {
    return [...(this.status?.queue ?? []), ...(this.status?.steering ?? [])];
  }

  async #readStatus() {
    const before = this.#queued;
    this.status = await get(chatPath(this.id));
    // Nobody asks for the reply to a queued message, and the event that took it from the queue may be the last.
    if (before.some((id) => !this.#queued.includes(id))) this.#refreshEntries();
  }

  async #readEntries() {
    const replies = await this.sent.replies(this.#queued);
    const after = this.entries.at(-1)?.id;
    const page = await get(chatPath(this.id, "transcript"), { after, limit: PAGE });
    if (this.entries.at(-1)?.id !== after) return this.#readEntries();
    const continues = after && (page.entries.length ? page.entries[0].parent === after : page.more);
    // Otherwise the chat was rewound, or has moved on by more than a page.
    if (continues) this.entries = [...this.entries, ...page.entries];
    else [this.entries, this.more] = [page.entries, page.more];
    [this.#whole, this.loaded] = [page.cursor, true];
    this.sent.settle(replies, this.entries);
    this.#refreshStanding();
    return page.cursor;
  }

  /** Of the entries that have calls or end a turn, and of which the gateway may yet say something new. */
  async #readStanding(entries) {
    const matters = (entry, next) => next?.turn !== entry.turn || next.chat_id !== entry.chat_id || entry.content?.some((block) => block.type === "tool_use");
    const open = entries.filter((entry, index) => !this.#settled.has(entry.id) && matters(entry, entries[index + 1]));
    for (let start = 0; start < open.length; start += STANDINGS_AT_ONCE) {
      const ids = open.slice(start, start + STANDINGS_AT_ONCE).map((entry) => entry.id);
      const found = Object.entries(await get(chatPath(this.id, "entry_states"), { entries: ids.join() }));
      this.standing = new Map([...this.standing, ...found]);
      for (const [id, { calls }] of found) {
        if (id !== entries.at(-1).id && !calls.some((call) => OPEN_STATES.includes(call.state))) this.#settled.add(id);
      }
    }
  }

  async #follow() {
    const { signal } = this.#stop;
    for (let pause = 300; !signal.aborted; pause = Math.min(pause * 1.5, 3000)) {
      // A browser has six connections to a host, so a tab that nobody looks at must not hold one.
      while (document.hidden && !signal.aborted) await sleep(200);
      const hidden = new AbortController();
      document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
      let cursor = null;
      this.#refreshStatus();
      this.#refreshActs();
      this.#refreshBranches();
      await this.#try("entries", async () => {
        const whole = await this.#readEntries();
        const page = await get(chatPath(this.id, "timeline"), { before: whole + 1, limit: MOST_EVENTS });
        [this.events, cursor] = [page.events, whole];
        // The status and replies were read before that cursor, and no event will tell of a change in between.
        this.refresh();
      });
      try {
        const until = AbortSignal.any([signal, hidden.signal]);
        for await (const event of cursor === null ? [] : events(this.id, cursor, until)) {
          this.#apply(event);
          pause = 300;
        }
      } catch {
        // The next round's reads say what is wrong.
      }
      hidden.abort();
      await sleep(pause);
    }
  }

  /** A prompt that queues during a step has no event until that step ends. */
  async #poll() {
    for (let round = 1; !this.#stop.signal.aborted; round++, await sleep(POLL)) {
      // Temporal Cloud bills each status, and a chat can wait for days. Only its termination has no event.
      const state = this.status?.state;
      const busy = state === "running" || (["waiting", "paused"].includes(state) && round % ROUNDS_AT_REST === 0);
      if (!document.hidden && (busy || Object.keys(this.problems).length)) this.refresh();
      if (!document.hidden && this.problems.acts) this.#refreshActs();
      if (!document.hidden && this.problems.branches) this.#refreshBranches();
    }
  }

  #apply(event) {
    const draft = this.#drafts.at(-1) ?? {};
    if (event.type === "text_delta") draft.text += event.text;
    else if (event.type === "thinking_delta") draft.thinking += event.text;
    else {
      if (event.type === "reset") draft.text = draft.thinking = "";
      if (event.type === "step_ended") draft.ended = true;
      if (event.type === "step_started") {
        const earlier = this.drafts.filter((each) => each.ended && each.cursor < event.cursor);
        this.#drafts = [...earlier, { cursor: event.cursor, turn: event.turn, text: "", thinking: "" }];
      }
      const isStale = (old) => old.type === "tool_progress" && old.call_id === event.call_id;
      this.events = [...this.events.filter((old) => !isStale(old)).slice(-MOST_EVENTS), event];
      if (event.type !== "tool_progress") this.refresh();
      if (event.by) this.#refreshActs();
      if (event.signal === "rewind" || (event.type === "turn_ended" && (event.branch > 1 || this.branches.length > 1))) this.#refreshBranches();
    }
    this.onChange();
  }
}
