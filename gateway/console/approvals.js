// A call that waits for a decision, with arguments that can be edited first.

import { chatPath, get } from "./api.js";
import { button, chatAddress, fill, h, icon } from "./dom.js";
import { draft } from "./drafts.js";
import { DECEPTIVE, countdown, json, parse, plural } from "./format.js";
import { disable } from "./gestures.js";
import { mayApprove, relative } from "./rights.js";

/** The query with which a decision or an answer waits to learn what came of it. */
export const RECEIPT = { wait: 10 };

/** An approval carries only the start of long arguments, and nobody should approve what they cannot see. */
async function wholeArguments(approval, chat) {
  if (!approval.truncated) return approval.arguments;
  for (let before = null, more = true; more; ) {
    const page = await get(chatPath(relative(chat, approval.chat_id ?? chat), "transcript"), { before, limit: 20 });
    const blocks = page.entries.flatMap((entry) => entry.content ?? []);
    const call = blocks.findLast((block) => block.type === "tool_use" && block.id === approval.call_id && block.name === approval.tool);
    if (call) return call.input;
    [before, more] = [page.entries[0]?.id, page.more];
  }
  throw new Error("The call's whole arguments are not in the transcript.");
}

const TYPES = {
  string: ["text in quotes", (value) => typeof value === "string"],
  integer: ["a whole number", (value) => Number.isInteger(value) || JSON.isRawJSON?.(value)],
  number: ["a number", (value) => typeof value === "number" || JSON.isRawJSON?.(value)],
  boolean: ["true or false", (value) => typeof value === "boolean"],
  array: ["a list", Array.isArray],
  object: ["an object", (value) => value?.constructor === Object],
  null: ["null", (value) => value === null],
};

/** An edit that the tool would refuse would spend the approval for nothing. */
function checked(name, value, types = []) {
  const known = types.filter((type) => Object.hasOwn(TYPES, type)).map((type) => TYPES[type]);
  if (!known.length || known.some(([, fits]) => fits(value))) return value;
  throw new Error(`${name} must be ${known.map(([words]) => words).join(" or ")}.`);
}

function field(name, value, types, kept) {
  const isText = typeof value === "string" && value.search(DECEPTIVE) < 0;
  const attributes = { rows: 1, spellcheck: "false", "aria-label": name, dir: isText ? "auto" : "ltr" };
  const input = h("textarea", attributes, isText ? value : json(value, 2));
  const shown = input.value;
  const edited = () => input.value !== shown;
  const mark = h("em", "edited");
  kept.bind(`argument ${name}`, input);
  function read() {
    if (!edited()) return value;
    if (isText) return input.value;
    let typed;
    try {
      typed = parse(input.value);
    } catch {
      throw new Error(`${name} must be JSON, such as 12, true or "text".`);
    }
    return checked(name, typed, types);
  }
  function show(locked) {
    [input.readOnly, mark.hidden] = [locked, !edited()];
  }
  return { name, read, edited, show, element: h("label", h("span", name, mark), input) };
}

/** A refusal by the gateway changed nothing. With no answer at all, nobody knows. */
export const isUnsure = (error) => error.status === 0 || error.status >= 500;
export const explained = (error) => (isUnsure(error) ? `${error.message} It may have been recorded all the same.` : error.message);

/**
 * The card of an approval of any chat, which has waited `since` that time. Call its `show` with each newer copy of the approval.
 *
 * `decide(body)` gives the receipt, or nothing if it has itself shown why not. What it throws, the card shows.
 */
export function approvalCard(approval, chat, since, decide, caller) {
  // Some models use a call's id again, and one call's edits must never be offered for another.
  const kept = draft("approval", chat, approval.call_id, Date.parse(since));
  const allowed = mayApprove(caller, approval);
  let [fields, settled] = [null, null];
  const [form, problem] = [h(".fields"), h("p.problem", { role: "alert" })];
  const [newer, note] = [h("p.newer", { role: "status" }), h("p.none", { role: "status" })];
  const reason = kept.bind("reason", h("input", { placeholder: "Reason (optional)", "aria-label": "Reason", dir: "auto" }));
  const yes = button("Approve", "check", () => void answer(true), ".primary");
  const no = button("Deny", null, () => void answer(false));

  function verdict(approve) {
    if (kept.saved.unsure) return "An earlier decision may have arrived, and the first one stands.";
    return approve ? "Approved." : "Denied.";
  }

  async function answer(approve) {
    problem.textContent = "";
    try {
      const edited = approve && fields.some((each) => each.edited());
      const changed = edited ? Object.fromEntries(fields.map((each) => [each.name, each.read()])) : null;
      kept.unsaved.sending = true;
      update();
      const receipt = await decide({ call_id: approval.call_id, approve, reason: reason.value.trim() || null, arguments: changed });
      // The first decision stands, so once one is recorded the card takes no other.
      if (receipt?.kind === "pending") kept.set({ recorded: `${verdict(approve)} ${receipt.message}` });
      else if (receipt) {
        kept.clear();
        settled = receipt.message;
      }
    } catch (error) {
      if (isUnsure(error)) kept.set({ unsure: true });
      problem.textContent = explained(error);
    }
    kept.unsaved.sending = false;
    kept.onChange();
  }

  function update() {
    const state = settled ?? kept.saved.recorded ?? (kept.unsaved.sending ? "Sending…" : "");
    note.textContent = state || (allowed ? "" : "Only an approver who is not this chat's caller can approve this. You can deny it.");
    reason.readOnly = Boolean(state);
    for (const each of fields ?? []) each.show(Boolean(state) || !allowed);
    disable([yes], state || !fields);
    disable([no], state);
  }

  wholeArguments(approval, chat).then(
    (whole) => {
      fields = Object.entries(whole).map(([name, value]) => field(name, value, approval.types?.[name], kept));
      fill(form, fields.map((each) => each.element));
      update();
    },
    (error) => (problem.textContent = `${error.message} Reload to try again.`),
  );

  function show({ newer_inputs: count }) {
    const what = count > 1 ? plural(count, "newer input") : "Newer input";
    const text = count ? `${what} arrived. The agent made this call without knowing of ${count > 1 ? "them" : "it"}.` : "";
    if (newer.textContent !== text) newer.textContent = text;
  }

  const card = h(
    "section.approval",
    { "aria-label": `Approval of ${approval.tool}` },
    h(
      "header",
      icon("approval"),
      h("span", h("code", approval.tool), !allowed ? " needs an approver" : ` needs your approval${approval.needs_approver ? ", as an approver" : ""}`),
      approval.chat_id && approval.chat_id !== chat && h("a", { href: chatAddress(relative(chat, approval.chat_id)) }, `in ${approval.chat_id}`),
      approval.deadline && h("span.deadline", "expires ", countdown(approval.deadline)),
    ),
    newer,
    form,
    problem,
    h(".row", reason, no, allowed && yes),
    note,
  );
  kept.onChange = update;
  update();
  show(approval);
  return Object.assign(card, { show });
}
