// How a chat is shown in a list.

import { TITLES } from "./attention.js";
import { h, icon, stateBadge } from "./dom.js";
import { date, json, plural } from "./format.js";

/** Each kind of attention, as a filter names it. */
export const KINDS = { approval: "Approvals", question: "Questions", failed: "Failed", budget: "Budgets", delivery: "Hooks", stuck: "Stuck" };
const TROUBLES = { failed: "Failed", stuck: "Stuck", budget: "Over budget", delivery: "Hook failing" };

const troubleOf = (chat) => chat.attention.find((item) => item.kind in TROUBLES);
/** A program may give a chat a caller whose id is not text. */
export const callerId = ({ caller }) => (caller === null || typeof caller === "string" ? caller : json(caller));
export const callerOf = (chat) => chat.caller_name ?? callerId(chat);

/** A chat whose work failed is idle too, so its trouble goes first. */
export function health(chat) {
  const trouble = troubleOf(chat);
  if (!trouble) return stateBadge(chat.state);
  const state = chat.state === "idle" ? "" : `, ${chat.state}`;
  return h("span.state.trouble", { title: trouble.message }, `${TROUBLES[trouble.kind]}${state}`);
}

export function mark(chat) {
  const others = chat.attention.filter((item) => item.kind !== "approval");
  const approvals = Math.max(chat.approvals, chat.attention.length - others.length);
  const reasons = new Set([approvals && plural(approvals, "approval"), ...others.map((item) => TITLES[item.kind])]);
  const title = [...reasons].filter(Boolean).join(", ");
  const trouble = Boolean(troubleOf(chat));
  const symbol = trouble ? "warning" : others.length ? "note" : "approval";
  const attributes = { title, role: "img", "aria-label": title, "data-trouble": trouble };
  return title && h("span.count", attributes, icon(symbol), `${approvals + others.length}`);
}

function age(at) {
  const minutes = Math.floor((Date.now() - new Date(at)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
}

export const ago = (at) => h("time.ago", { datetime: at, title: date(at) }, age(at));

setInterval(() => {
  for (const each of document.querySelectorAll("time.ago")) each.textContent = age(each.dateTime);
}, 20_000);
