// A chat's settings as a form, for a new chat and for one that runs.

import { chatPath, get, post } from "./api.js";
import { open } from "./dialogs.js";
import { button, h } from "./dom.js";
import { json, parse } from "./format.js";
import { serversForm } from "./mcp.js";

const UNITS = { w: 604_800, d: 86_400, h: 3600, m: 60, s: 1 };
const PART = /(\d+(?:\.\d+)?)\s*(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*/gi;

function refuse(why) {
  throw new Error(why);
}

const text = (typed) => typed;
const names = (typed) => typed.split(/[\s,]+/).filter(Boolean);
const count = (typed) => (/^(\d+|\d{1,3}([, ]\d{3})+)$/.test(typed) ? Number(typed.replace(/\D/g, "")) : refuse("a whole number"));
const money = (typed) => (/^\$?\d*\.?\d+$/.test(typed) ? Number(typed.replace("$", "")) : refuse("dollars, such as 2.50"));

function duration(typed) {
  if (/^\d+(\.\d+)?$/.test(typed)) return Number(typed);
  if (/^P/i.test(typed)) return typed.toUpperCase();
  if (typed.replace(PART, "")) refuse("a duration, such as 90s, 10m or 2 days");
  return [...typed.matchAll(PART)].reduce((sum, [, number, unit]) => sum + number * UNITS[unit[0].toLowerCase()], 0);
}

function object(typed) {
  try {
    return parse(typed);
  } catch {
    refuse('JSON, such as {"plan": "free"}');
  }
}

/** Each one's label, how it is read, and an example or what it is if it is left out. */
const SETTINGS = {
  model: ["Model", text],
  skills: ["Skills", names, "names, with commas"],
  idle_timeout: ["Idle timeout", duration, "such as 10m"],
  max_self_wakes: ["Wake budget", count],
  max_self_wakes_per_day: ["Wakes a day", count],
  max_steps: ["Max steps", count],
  max_tokens: ["Max tokens", count],
  max_cost_per_day: ["Max cost a day", money],
  tz: ["Time zone", text, "such as Europe/Paris"],
  instructions: ["Instructions", text, "added to the agent's own", "textarea"],
  context: ["Context", object, "a JSON object", "textarea"],
  metadata: ["Metadata", object, "a JSON object", "textarea"],
};
const NULL_IS_NO_LIMIT = ["max_self_wakes", "max_tokens", "max_cost_per_day"];

const written = (value) => (Array.isArray(value) ? value.join(", ") : typeof value === "string" ? value : value == null ? "" : json(value, 2));

function field(name, current, kept) {
  const [label, reader, hint = "the agent's own", tag = "input"] = SETTINGS[name];
  const placeholder = current[name] === null && NULL_IS_NO_LIMIT.includes(name) ? "no limit" : hint;
  const input = h(tag, { placeholder, spellcheck: "false", dir: "auto" });
  input.value = written(current[name]);
  const before = input.value;
  kept?.bind(name, input);
  function read() {
    try {
      return [name, input.value.trim() ? reader(input.value.trim()) : null];
    } catch (error) {
      throw new Error(`${label} must be ${error.message}.`);
    }
  }
  return { read, changed: () => input.value.trim() !== before.trim(), element: h("label", label, input) };
}

/** The fields that the caller may set. `changes` gives those that differ from `current`, or throws why not. */
export function settingsForm(caller, current, kept = null) {
  const fields = Object.keys(SETTINGS).filter((name) => caller.may_set.includes(name)).map((name) => field(name, current, kept));
  return {
    element: fields.length > 0 && h(".grid", fields.map((each) => each.element)),
    changes: () => Object.fromEntries(fields.filter((each) => each.changed()).map((each) => each.read())),
  };
}

export const maySetAny = (caller) => caller.may_set.some((name) => name in SETTINGS);

export async function editSettings(chat, caller, isOwn) {
  const current = await get(chatPath(chat, "settings"));
  const [form, problem] = [settingsForm(caller, current), h("p.problem", { role: "alert" })];

  async function save() {
    try {
      const changes = form.changes();
      // The chat merges its context by name, and removes a name only for null.
      if (changes.context) for (const name in current.context) changes.context[name] ??= null;
      if (Object.keys(changes).length) await post(chatPath(chat, "configure"), changes);
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
    }
  }

  const effect = "They count from the next turn on. A budget or a cap that you empty is no limit at all.";
  const buttons = h(".row", button("Cancel", null, () => dialog.close()), button("Save", null, save, ".primary"));
  const servers = caller.may_add_mcp_servers && isOwn && serversForm();
  const dialog = open("Settings", form.element && h("p", effect), h(".stack.settings", form.element, problem), servers?.element, buttons);
  if (!servers) return;
  addEventListener("focus", servers.refresh);
  dialog.addEventListener("close", () => removeEventListener("focus", servers.refresh));
}
