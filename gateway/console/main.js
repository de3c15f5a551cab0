// Starts the console, and shows the page that the address names.

import { gateway, get, sleep } from "./api.js";
import { chatPage } from "./chat.js";
import { askForToken, closeDrawer } from "./dialogs.js";
import { fill, h, icon } from "./dom.js";
import { sidebarView } from "./sidebar.js";
import { startPage } from "./start.js";

const theme = localStorage.getItem("theme");
if (theme) document.documentElement.dataset.theme = theme;

const outage = h(".outage", { role: "status" });
const app = h(".app");
document.body.append(outage, app, h(".scrim", { onclick: closeDrawer }));

gateway.addEventListener("down", () => {
  if (!outage.firstChild) fill(outage, icon("warning"), "The gateway is down. Reconnecting…");
});
gateway.addEventListener("up", () => fill(outage));
gateway.addEventListener("unauthorized", (event) => askForToken(event.detail));

let caller = null;
const showRefusal = (error) => void (error.status > 401 && fill(outage, icon("warning"), error.message));
while (!(caller = await get("caller").catch(showRefusal))) await sleep(2000);

const sidebar = sidebarView(caller);
let page = null;
app.append(sidebar.element);

function chatInAddress() {
  try {
    return decodeURIComponent(location.hash.match(/^#\/chats\/(.+)/)?.[1] ?? "");
  } catch {
    return "";
  }
}

function show() {
  const id = chatInAddress();
  closeDrawer();
  page?.close();
  page?.elements.forEach((element) => element.remove());
  page = id ? chatPage(id, caller, sidebar.refresh) : startPage(caller);
  app.append(...page.elements);
  document.title = id ? `${id} · Wakeful` : "Wakeful";
  sidebar.select(id);
  // On a phone, focus would raise the keyboard over what one came to read.
  if (!matchMedia("(pointer: coarse)").matches) page.focus();
}

addEventListener("hashchange", show);
sidebar.element.addEventListener("click", (event) => event.target.closest("a") && closeDrawer());
addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeDrawer();
  if (event.key === "/" && !event.target.closest("input, textarea")) {
    event.preventDefault();
    page.focus();
  }
});
show();
