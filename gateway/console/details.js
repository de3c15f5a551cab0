// The side panel of a chat: alarms, wake budget, jobs, tokens, branches, acts and timeline.

import { button, chatAddress, fill, h, icon, redraw } from "./dom.js";
import { clock, count, countdown, date, dollars, span, tokens } from "./format.js";
import { relative } from "./rights.js";
import { timeline } from "./timeline.js";

const section = (title, ...body) => h("section", { "aria-label": title }, h("h2", title), body);

function alarm(each, actions) {
  const repeat = each.cron ? `cron ${each.cron}` : each.every && `every ${span(each.every)}`;
  return h(
    "li.card",
    icon("alarm"),
    h("", h("b", countdown(each.at)), h("p", each.message ?? each.id), h("small", date(each.at), repeat && ` · ${repeat}`)),
    actions.allowed() && button(`Cancel alarm ${each.id}`, "close", () => actions.cancelAlarm(each.id), ".quiet.bare"),
  );
}

function job({ id, kind, name }, chat) {
  const title = kind === "delegation" ? h("a", { href: chatAddress(relative(chat, id)) }, name) : name;
  return h("li.card", icon("job"), h("", h("b", title), h("small", `${kind} · ${id}`)));
}

function budget({ self_wakes: used, max_self_wakes: most }) {
  const spent = most !== null && used >= most;
  return [
    h(".figure", h("span", "Self-wakes used"), h("b", most === null ? `${used}, no limit` : `${used} of ${most}`)),
    most !== null && h("progress", { value: used, max: most || 1, "aria-label": "Wake budget used" }),
    spent && h("p.none", "Spent, until a person writes or retries, or a daily budget renews."),
  ];
}

function usage(spent) {
  const cached = spent.cache_read_tokens + spent.cache_write_tokens;
  const figures = { Total: tokens(spent), In: spent.input_tokens, Cached: cached, Out: spent.output_tokens };
  return [
    h("dl.usage", Object.entries(figures).map(([name, n]) => h("", h("dt", name), h("dd", { title: n }, count(n))))),
    h(".figure.cost", h("span", "Cost"), h("b", dollars(spent.cost))),
  ];
}

function act({ at, act, by, detail }) {
  const who = h("b", { title: by.id, dir: "auto" }, by.name ?? by.id);
  return h("li", h("p", who, `: ${act.replace("_", " ")}`), h("small", clock(at), detail && ` · ${detail}`));
}

function branch({ number, after_turn, last_turn, preview, is_current }, actions) {
  const about = h("", h("b", `Branch ${number}`), h("p", { dir: "auto" }, preview), h("small", `after turn ${after_turn}, up to turn ${last_turn}`));
  const go = actions.allowed() && button(`Switch to branch ${number}`, "fork", () => actions.switchBranch(number), ".quiet.bare");
  return h("li.card", about, is_current ? h("small", "current") : go);
}

export function detailsView(feed, actions) {
  const [standing, branches, acts, turns] = [h(""), h(""), h(""), h(".timeline")];
  const element = h("aside.details", { "aria-label": "Details", tabindex: -1 }, standing, branches, acts, section("Timeline", turns));
  let events = null;

  function update() {
    if (events !== feed.events) fill(turns, timeline((events = feed.events), feed.id));
    redraw(acts, feed.acts.at(-1) ?? null, () => feed.acts.length > 0 && section("Acts", h("ul.acts", feed.acts.toReversed().map(act))));
    const hasOthers = feed.branches.some((each) => !each.is_current);
    redraw(branches, [feed.branches, actions.allowed()], () => hasOthers && section("Branches", h("ul", feed.branches.map((each) => branch(each, actions)))));
    const { status } = feed;
    if (!status) return;
    const { alarms, jobs, workflow_url: href } = status;
    redraw(standing, [alarms, jobs, status.usage, status.self_wakes, status.max_self_wakes, status.state], () => [
      h(
        ".bar",
        href
          ? h("a", { href, target: "_blank", rel: "noopener noreferrer" }, "Open in Temporal", icon("out"))
          : h("code", { title: "Workflow id" }, status.workflow_id),
        actions.settings && actions.allowed() && button("Settings", null, actions.settings, ".quiet"),
      ),
      section("Alarms", alarms.length ? h("ul", alarms.map((each) => alarm(each, actions))) : h("p.none", "None set.")),
      jobs.length > 0 && section("Jobs", h("ul", jobs.map((each) => job(each, feed.id)))),
      status.state !== "closed" && section("Wake budget", budget(status)),
      section("Tokens and cost", usage(status.usage)),
    ]);
  }

  return { element, update };
}
