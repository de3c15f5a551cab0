// Acting on every chat that matches a filter: the count first, then progress that outlasts a reload.

import { get, post, remove } from "./api.js";
import { open } from "./dialogs.js";
import { button, chatAddress, h, keyed, redraw } from "./dom.js";
import { plural, randomId } from "./format.js";
import { complaint, polled, say } from "./live.js";

const POLL = 1000;
const ACTIONS = {
  retry: ["Retry", "Each takes up at once the work that failed, or that a budget held up. That spends tokens."],
  pause: ["Pause", "Each holds before its next step, and its input queues. A closed chat stays closed."],
  resume: ["Resume", "Each that is paused goes on."],
  notify: ["Notify", "Each that is open wakes, and its agent reads this text. That spends tokens."],
  close: ["Close", "Their workflows end. A later prompt takes a chat up again."],
  delete: ["Delete", "Their transcripts, attachments, alarms and delegations go for good."],
};
const FILTERS = { q: "search", attention: "attention", state: "state", agent: "agent", caller: "caller" };

function described(filter) {
  const chips = Object.entries(filter).map(([name, value]) => h("span.chip", `${FILTERS[name]}: `, h("b", value === "true" ? "any" : value)));
  return h(".chosen", chips.length ? chips : h("b.problem", "No filter is set, so this is every chat."));
}

/** Asks first, with the count. `progress` is a `bulkProgress`, which then follows the action. */
async function startBulk(action, filter, progress) {
  const [verb, effect] = ACTIONS[action];
  const text = action === "notify" && h("textarea", { rows: 3, "aria-label": "Text", placeholder: "Text", dir: "auto" });
  const proof = action === "delete" && h("input", { inputmode: "numeric", "aria-label": "Number of chats", placeholder: "Type the number of chats to confirm" });
  const [counted, problem] = [h("p.counted", { role: "status" }, "Counting…"), h("p.problem", { role: "alert" })];
  const yes = button(verb, null, start, action === "delete" ? ".primary.danger" : ".primary");
  const fields = h(".stack", { oninput: check }, counted, described(filter), text, proof, problem);
  const dialog = open(`${verb} all that match?`, h("p", effect), fields, h(".row", button("Cancel", null, () => dialog.close()), yes));
  // If an answer is lost and the person presses again, the gateway knows the request by this.
  const key = randomId(12);
  let [count, starting] = [0, false];

  function check() {
    yes.disabled = starting || !count || (text && !text.value.trim()) || (proof && proof.value.replace(/\D/g, "") !== `${count}`);
  }

  async function start() {
    starting = true;
    check();
    try {
      progress.follow((await post("bulk", { action, filter, text: text ? text.value : null, at_most: count }, key)).id);
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
    }
    starting = false;
    check();
  }

  check();
  try {
    ({ count } = await post("bulk", { action, filter, dry_run: true }));
    counted.textContent = count ? `${plural(count, "chat")} ${count === 1 ? "matches" : "match"}.` : "No chat matches.";
    check();
  } catch (error) {
    [counted.textContent, problem.textContent] = ["", error.message];
  }
}

export function bulkActions(filter, progress) {
  const each = ([action, [verb]]) => button(verb, null, () => startBulk(action, filter(), progress));
  return h(".bulk-actions", { role: "group", "aria-label": "All that match" }, h("span.none", "All that match"), Object.entries(ACTIONS).map(each));
}

const followed = () => JSON.parse(sessionStorage.getItem("bulk actions")) ?? [];
const keep = (ids) => sessionStorage.setItem("bulk actions", JSON.stringify(ids));

function report(id, forget) {
  const [title, tally, errors] = [h("b"), h("span.gist", { role: "status" }, "Starting…"), h("")];
  const [bar, problem] = [h("progress", { "aria-label": "Progress" }), h("p.problem", { role: "alert" })];
  const stop = button("Stop", null, () => remove(`bulk/${encodeURIComponent(id)}`).catch((error) => say(problem, error.message)), ".quiet");
  const hide = button("Hide", null, forget, ".quiet");
  const element = h("section.bulk", { "aria-label": "Bulk action" }, h(".row", title, tally, stop, hide), bar, problem, errors);
  let ended = false;

  function show(found) {
    ended = found.state !== "running";
    const counts = ["skipped", "failed"].filter((name) => found[name]).map((name) => `, ${found[name].toLocaleString("en")} ${name}`);
    say(title, `${ACTIONS[found.action][0]}: ${found.state}`);
    say(tally, `${found.done.toLocaleString("en")} of ${plural(found.total, "chat")} done${counts.join("")}`);
    say(problem, "");
    Object.assign(bar, { max: found.total || 1, value: found.total ? found.done + found.skipped + found.failed : 1 });
    [stop.disabled, hide.disabled] = [ended, !ended];
    const line = ([chat, error]) => h("li", h("a", { href: chatAddress(chat) }, chat), `: ${error}`);
    redraw(errors, found.errors, () => found.failed > 0 && h("ul.problem", Object.entries(found.errors).map(line)));
  }

  /** Whether it has just ended. */
  async function load() {
    if (ended) return false;
    await get(`bulk/${encodeURIComponent(id)}`).then(show, (error) => {
      say(problem, complaint(error));
      hide.disabled = false;
      ended = error.status === 404;
    });
    return ended;
  }

  return Object.assign(element, { load });
}

/** The actions that this tab has started. They run on Temporal, so closing the page stops none. */
export function bulkProgress(onEnd) {
  const element = h(".bulks");
  const forget = (id) => (keep(followed().filter((each) => each !== id)), draw());
  const draw = () => keyed(element, followed(), String, (id) => report(id, () => forget(id)));
  const poll = polled(async () => {
    const ends = await Promise.all([...draw().values()].map((each) => each.load()));
    if (ends.includes(true)) onEnd();
  }, POLL);
  return { element, stop: poll.stop, follow: (id) => (keep([...new Set([...followed(), id])]), poll.refresh()) };
}
