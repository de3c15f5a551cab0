// What opens over the page: a confirmation, the request for a token, and the drawers of a narrow screen.

import { button, h } from "./dom.js";

function open(title, ...body) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, h("h2", title), body);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function confirmed(title, effect, verb) {
  const yes = button(verb, null, () => dialog.close("yes"), ".primary");
  const dialog = open(title, h("p", effect), h(".row", button("Cancel", null, () => dialog.close()), yes));
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}

export function askForToken(refusal) {
  if (document.querySelector("dialog input[type=password]")) return;
  const input = h("input", { type: "password", "aria-label": "Token", placeholder: "Token", autocomplete: "off" });
  const problem = h("p.problem", { role: "alert" }, refusal);
  function onsubmit(event) {
    event.preventDefault();
    const token = input.value.trim().replace(/^bearer\s+/i, "");
    if (/^[\w.-]+$/.test(token)) {
      sessionStorage.setItem("token", token);
      location.reload();
    } else problem.textContent = "That is not a token. A JWT is three parts, joined by dots.";
  }
  const why = h("p", "This gateway needs a token from your identity provider. It is kept in this tab only.");
  open("Sign in", why, h("form", { onsubmit }, input, problem, h(".row", h("button.primary", "Sign in"))));
}

let opener = null;

export function drawerButton(name, label, symbol) {
  function show(event) {
    opener = event.currentTarget;
    document.body.dataset.drawer = name;
    document.querySelector(`.${name}`).focus();
  }
  return button(label, symbol, show, `.quiet.bare.opens-${name}`);
}

export function closeDrawer() {
  if (!document.body.dataset.drawer) return;
  delete document.body.dataset.drawer;
  opener.focus();
}
