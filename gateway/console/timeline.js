// The latest turns as a waterfall of steps, tools, approvals and jobs.

import { chatAddress, h, icon } from "./dom.js";
import { clock, count, duration, tokens } from "./format.js";
import { relative } from "./rights.js";

/** What an event adds to the timeline. Events with one `key` make one row, which lasts until one is `done`. */
function rowOf(event, id) {
  const { type, job, alarm } = event;
  if (type.startsWith("step_")) {
    const spent = tokens(event.usage);
    const row = { kind: "step", label: `Step ${event.step}`, note: spent ? `${count(spent)} tok` : "" };
    return { ...row, key: `${event.turn}.${event.step}`, done: !!event.outcome, failed: event.outcome === "failed" };
  }
  if (type === "tool_started" || type === "tool_ended") {
    return { kind: "tool", key: event.call_id, label: event.tool, done: type === "tool_ended", failed: event.is_error };
  }
  if (job) {
    const chat = job.kind === "delegation" && relative(id, job.id);
    return { kind: "job", key: job.id, label: job.name, chat, done: !!event.outcome, failed: event.outcome === "failed" };
  }
  if (type === "approval_requested") return { kind: "approval", key: `? ${event.approval.call_id}`, label: "Approval" };
  if (type === "approval_decided") {
    const label = `${event.approve ? "Approved" : "Denied"}${event.by ? ` by ${event.by_name ?? event.by}` : ""}`;
    return { kind: "approval", key: `? ${event.call_id}`, label, done: true };
  }
  if (alarm) return { kind: "alarm", label: `Alarm ${type.slice(6)}: ${alarm.id}` };
  if (event.signal === "hand_off") return { kind: "note", label: `Handed off to ${event.detail}` };
  if (type === "controlled") return { kind: "note", label: event.signal[0].toUpperCase() + event.signal.slice(1) };
  if (type === "compacted") return { kind: "note", label: `Compacted ${event.entries} entries` };
  if (type === "model_fallback") return { kind: "note", label: `Fell back to ${event.model}` };
  if (type === "prompt_dropped") return { kind: "note", label: `Prompt ${event.reply.outcome}` };
  if (type === "attention_raised" && !["approval", "question"].includes(event.attention.kind)) {
    return { kind: "warning", label: `Needs attention: ${event.attention.kind}`, failed: true };
  }
  const trouble = { model_retry: event.error?.message, input_rejected: event.reason, warning: event.message }[type];
  return trouble && { kind: "warning", label: trouble, failed: true };
}

function turnsOf(events, id) {
  const [turns, rows] = [[{ rows: [] }], new Map()];
  for (const event of events) {
    const [at, turn, row] = [Date.parse(event.at), turns.at(-1), rowOf(event, id)];
    if (event.type === "turn_started") turns.push({ number: event.turn, cause: event.cause, at, rows: [] });
    else if (event.type === "turn_ended") {
      Object.assign(turn, { number: event.turn, cause: event.cause, reply: event.reply });
      // An abort ends a wait for approval with no decision.
      for (const each of turn.rows) if (each.kind === "approval") each.done = true;
    } else if (rows.has(row?.key)) Object.assign(rows.get(row.key), row, { to: at });
    else if (row) {
      turn.rows.push(Object.assign(row, { from: at, to: at }));
      if (row.key) rows.set(row.key, row);
    }
  }
  return turns.filter((turn) => turn.rows.length);
}

function drawRow(row, from, to) {
  const open = row.key && !row.done;
  const bar = h("i");
  const share = (at) => (100 * (at - from)) / (to - from || 1);
  bar.style.left = `min(${share(row.from)}%, 100% - 6px)`;
  bar.style.width = `${share(open ? to : row.to) - share(row.from)}%`;
  return h(
    "li",
    { "data-kind": row.kind, "data-failed": row.failed, "data-open": !!open },
    icon(row.kind),
    h(row.chat ? "a.what" : "span.what", { href: row.chat && chatAddress(row.chat), title: row.label }, row.label),
    row.note && h("span.spent", row.note),
    row.key && [h("span.track", bar), h("span.took", open ? "…" : duration(row.to - row.from))],
  );
}

export function timeline(events, id) {
  const turns = turnsOf(events, id).reverse();
  if (!turns.length) return h("p.none", "Nothing has run yet.");
  return turns.map(({ number, cause, at, reply, rows }) => {
    const timed = rows.filter((row) => row.key);
    const [from, to] = [timed[0]?.from, Math.max(...timed.map((row) => row.to))];
    const spent = reply && `${count(tokens(reply.usage))} tokens`;
    const facts = [cause, at && clock(at), reply?.outcome === "completed" ? spent : reply?.outcome];
    return h(
      ".turn",
      number && h("header", h("b", `Turn ${number}`), h("span", facts.filter(Boolean).join(" · "))),
      h("ol", rows.map((row) => drawRow(row, from, to))),
    );
  });
}
