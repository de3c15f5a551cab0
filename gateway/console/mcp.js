// The caller's own MCP servers, in a chat's settings.

import { get, post, remove } from "./api.js";
import { button, fill, h } from "./dom.js";

const pathOf = (server, rest = "") => `mcp-servers/${server.name}${rest}`;
const field = (label, attributes) => h("input", { "aria-label": label, placeholder: label, spellcheck: "false", autocomplete: "off", ...attributes });

/** `refresh` draws the list anew, as after a sign-in in another tab. */
export function serversForm() {
  const [list, problem] = [h("ul.servers"), h("p.problem", { role: "alert" })];
  const [name, url, bearer] = [field("Name"), field("Address"), field("Key, if it has no sign-in", { type: "password" })];

  async function attempt(work) {
    problem.textContent = "";
    await work().catch((error) => (problem.textContent = error.message));
  }

  const draw = async () => fill(list, (await get("mcp-servers")).map(row));
  const change = (work) => () => attempt(() => work().then(draw));

  function row(server) {
    const on = h("input", { type: "checkbox", checked: server.enabled, onchange: change(() => post(pathOf(server, "/switch"), { enabled: on.checked })) });
    const state = h("span.gist", server.origin, server.signed_in && ", signed in");
    async function signIn() {
      const { href, host, protocol } = new URL((await post(pathOf(server, "/sign-in"))).url);
      // The server chose this address, so the person sees where it leads before they go there.
      if (/^https?:$/.test(protocol)) fill(state, h("a", { href, target: "_blank", rel: "noopener" }, `Go on at ${host}`));
    }
    const signs = !server.has_bearer && !server.signed_in && button("Sign in", null, () => attempt(signIn), ".quiet");
    return h("li", h("label.choice", on, server.name), state, signs, button("Remove", null, change(() => remove(pathOf(server))), ".quiet"));
  }

  async function add() {
    await post("mcp-servers", { name: name.value, url: url.value, bearer: bearer.value || null });
    name.value = url.value = bearer.value = "";
  }

  const about = h("p", "They are yours in every chat whose agent allows it, from the next turn on.");
  const element = h("section.stack.settings", h("h3", "Your MCP servers"), about, list, h(".grid", name, url, bearer, button("Add server", null, change(add))), problem);
  const refresh = () => void draw().catch((error) => (problem.textContent = error.message));
  refresh();
  return { element, refresh };
}
