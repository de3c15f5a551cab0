// Calls to the gateway's public routes.

import { parse } from "./format.js";

/** Fires "down", "up" and "unauthorized". */
export const gateway = new EventTarget();

class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A gateway pings every 15 s, so a stream that is silent for longer has been cut somewhere.
const SILENCE = 40_000;
const SLOW = 600_000;

// A browser takes the ids `.` and `..` for folders, unless a tab comes first.
export const chatPath = (id, rest = "") => `chats/${encodeURIComponent(id.replace(/^\.\.?$/, "\t$&"))}${rest && `/${rest}`}`;

/** Has the gateway exchange the provider's code, or a refresh token, and keeps what it gives. */
export async function tokensFor(grant) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, signal: AbortSignal.timeout(SILENCE) };
  const response = await fetch("sign-in", { ...options, body: JSON.stringify(grant) }).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (!body) throw new Refused(0, "The gateway cannot be reached.");
  if (!response.ok) throw new Refused(response.status, body.message);
  // The person may have signed out meanwhile.
  if (grant.refresh_token && !sessionStorage.getItem("token")) return;
  sessionStorage.setItem("token", body.token);
  if (body.refresh_token) sessionStorage.setItem("refresh token", body.refresh_token);
}

let renewal = null;

/** Whether there is now a newer token. A refresh token may work only once, so requests share one renewal. */
async function renewed(token) {
  const refresh_token = sessionStorage.getItem("refresh token");
  if (refresh_token && token === sessionStorage.getItem("token")) {
    renewal ??= tokensFor({ refresh_token }).finally(() => (renewal = null));
    await renewal.catch((error) => {
      if (error.status < 400 || error.status >= 500) throw error;
      sessionStorage.removeItem("refresh token");
    });
  }
  return ![token, null].includes(sessionStorage.getItem("token"));
}

async function request(path, { query = {}, headers = {}, ...options }, mayRenew = true) {
  const token = sessionStorage.getItem("token");
  if (token) headers.Authorization = `Bearer ${token}`;
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const response = await fetch(`v1/${path}?${search}`, { headers, ...options }).catch(() => null);
  // A gateway that takes a connection and never answers is down too.
  if (!response && options.signal.aborted && options.signal.reason.name !== "TimeoutError") throw options.signal.reason;
  const problem = response?.ok ? {} : await response?.json().catch(() => null);
  gateway.dispatchEvent(new Event(problem ? "up" : "down"));
  if (!problem) throw new Refused(0, "The gateway cannot be reached.");
  if (response.ok) return response;
  if (response.status === 401) {
    if (mayRenew && (await renewed(token))) return request(path, { query, headers, ...options }, false);
    gateway.dispatchEvent(new CustomEvent("unauthorized", { detail: problem.message }));
  }
  throw new Refused(response.status, problem.message);
}

export async function get(path, query) {
  return parse(await (await request(path, { query, signal: AbortSignal.timeout(SILENCE) })).text());
}

export async function post(path, body = {}, key = null, query = {}) {
  const headers = key ? { "Idempotency-Key": key } : {};
  if (!(body instanceof FormData)) [body, headers["Content-Type"]] = [JSON.stringify(body), "application/json"];
  const signal = AbortSignal.timeout(body instanceof FormData || path === "erase" ? SLOW : SILENCE);
  const response = await request(path, { method: "POST", body, headers, query, signal });
  return response.status === 204 ? null : response.json();
}

/** Saves a chat's file. Its type is never given to the browser, which could then show it as a page of ours. */
export async function download(chat, { name, sha256 }) {
  const response = await request(chatPath(chat, `files/${sha256}`), { signal: AbortSignal.timeout(SLOW) });
  const href = URL.createObjectURL(new Blob([await response.arrayBuffer()], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SILENCE);
}

export const remove = (path) => request(path, { method: "DELETE", signal: AbortSignal.timeout(SILENCE) });

/** A chat's events after a cursor. EventSource cannot send a token, so this reads the stream itself. */
export async function* events(id, after, signal) {
  const response = await request(chatPath(id, "events"), { query: { after }, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = ""; ; ) {
    const watchdog = setTimeout(() => reader.cancel(), SILENCE);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    const lines = (unread + value).split("\n");
    unread = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** However often the result is called, `work` runs one at a time, and once more after the last call. */
export function coalesced(work, gap = 200) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    for (running = true; wanted; await sleep(gap)) {
      wanted = false;
      await work();
    }
    running = false;
  };
}
