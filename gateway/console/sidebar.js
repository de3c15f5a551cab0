// The left side: links to the pages, and the newest chats, each with its state and a mark if it needs attention.

import { addressOf } from "./address.js";
import { get } from "./api.js";
import { button, h, icon } from "./dom.js";
import { countdown, plural } from "./format.js";
import { total } from "./inbox.js";
import { chatList } from "./list.js";
import { polled, say } from "./live.js";
import { isOperator } from "./rights.js";
import { callerOf, health, mark } from "./rows.js";
import { signOut } from "./signin.js";

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (dataset.theme = dark ? "light" : "dark"));
}

export function sidebarView(caller) {
  function row(chat) {
    const whose = chat.caller !== caller.id && callerOf(chat);
    const last = chat.next_alarm ? h("span.next", icon("alarm"), countdown(chat.next_alarm)) : !whose && h("span", plural(chat.turns, "turn"));
    return [h("span.name", { dir: "auto" }, chat.own_id), mark(chat), h("span.facts", health(chat), whose && h("span", { dir: "auto" }, whose), last)];
  }

  const list = chatList({ query: () => ({}), row, empty: () => "No chats yet." });
  const waiting = h("span.badge");
  const link = (name, symbol, label, ...more) => h("a", { href: addressOf(name) }, icon(symbol), h("span.gist", label), more);
  const pages = {
    inbox: link("inbox", "inbox", "Inbox", waiting),
    chats: link("chats", "search", "All chats"),
    ...(isOperator(caller) && { overview: link("overview", "plot", "Overview") }),
  };
  const element = h(
    "nav.chats",
    { "aria-label": "Chats", tabindex: -1 },
    h(".bar.brand", h("img", { src: "console/mark.svg", alt: "" }), "Wakeful"),
    h("a.button.new", { href: "#/" }, icon("plus"), "New chat"),
    h(".pages", Object.values(pages)),
    list.element,
    list.pager,
    h(
      "footer",
      h("span.gist", caller.name ?? caller.email ?? caller.id ?? "Local, with no sign-in"),
      sessionStorage.getItem("token") && button("Sign out", null, signOut, ".quiet"),
      button("Switch theme", "theme", switchTheme, ".quiet.bare"),
    ),
  );

  const inbox = polled(async () => {
    // The list says why the gateway refuses. A count that may be out of date is not shown.
    const count = await get("inbox", { limit: 1 }).then(({ counts }) => total(counts), () => 0);
    say(waiting, count ? count.toLocaleString("en") : "");
  });
  const refresh = () => (list.refresh(), inbox.refresh());
  return {
    element,
    refresh,
    select({ id, name }) {
      for (const [key, each] of Object.entries(pages)) each.ariaCurrent = key === name ? "page" : null;
      list.select(id);
      refresh();
    },
  };
}
