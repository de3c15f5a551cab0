// Who uses this tab: signing in with the provider or a pasted token, and signing out.

import { gateway, get, sleep, tokensFor } from "./api.js";
import { open } from "./dialogs.js";
import { button, h } from "./dom.js";

const HOME = location.origin + location.pathname;

function take(name) {
  const value = sessionStorage.getItem(name);
  sessionStorage.removeItem(name);
  return value;
}

const base64url = (bytes) => btoa(String.fromCharCode(...bytes)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const random = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

/** `provider` has its addresses, or is null if the gateway has none. */
async function waysIn() {
  const response = await fetch("sign-in");
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

const provider = async () => (await waysIn()).provider;

function leaveFor(address, query) {
  const url = new URL(address);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
  location.assign(url);
}

async function goToProvider() {
  if (!isSecureContext) throw new Error("Signing in needs HTTPS. Open the console at its https:// address.");
  const { authorization_endpoint, client_id, scope } = await provider();
  const [state, nonce, verifier] = [random(), random(), random()];
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier));
  sessionStorage.setItem("sign-in", JSON.stringify({ state, nonce, verifier }));
  leaveFor(authorization_endpoint, {
    response_type: "code",
    client_id,
    scope,
    redirect_uri: HOME,
    state,
    nonce,
    code_challenge: base64url(new Uint8Array(digest)),
    code_challenge_method: "S256",
    // The provider may still know whoever signed out, and would let the next person in as them.
    prompt: [sessionStorage.getItem("signed out") && "login", scope.includes("offline_access") && "consent"].filter(Boolean).join(" "),
  });
}

async function comeBackFromProvider(query) {
  history.replaceState(null, "", HOME);
  const { state, nonce, verifier } = JSON.parse(take("sign-in")) ?? {};
  if (!state || query.get("state") !== state) throw new Error("That sign-in was not begun in this tab. Sign in again.");
  if (query.has("error")) throw new Error(`The provider refused: ${query.get("error_description") ?? query.get("error")}`);
  await tokensFor({ code: query.get("code"), verifier, nonce, redirect_uri: HOME });
}

function tokenForm(problem) {
  const input = h("input", { type: "password", "aria-label": "Token", placeholder: "Token", autocomplete: "off" });
  function onsubmit(event) {
    event.preventDefault();
    const token = input.value.trim().replace(/^bearer\s+/i, "");
    if (/^[\w.-]+$/.test(token)) {
      sessionStorage.setItem("token", token);
      location.reload();
    } else problem.textContent = "That is not a token. A JWT is three parts, joined by dots.";
  }
  const why = h("p", "This gateway needs a token from your identity provider. It is kept in this tab only.");
  return [why, h("form", { onsubmit }, input, problem, h(".row", h("button.primary", "Sign in")))];
}

function applicationForm(problem) {
  const why = h("p", "Sign in to the application that this console is part of, and then reload this page.");
  return [why, h("details", h("summary", "If it takes a token instead"), tokenForm(problem)[1]), h(".row", button("Reload", null, () => location.reload(), ".primary"))];
}

function providerForm(problem) {
  const go = () => goToProvider().catch((error) => (problem.textContent = error.message));
  return [h("p", "Your organisation's sign-in page opens, and sends you back here."), problem, h(".row", button("Sign in", null, go, ".primary"))];
}

async function askToSignIn() {
  const problem = h("p.problem", { role: "alert" }, take("refusal"));
  // Only a gateway that has a provider can fail to name it.
  const ways = await waysIn().catch((error) => ({ provider: (problem.textContent = error.message) }));
  const dialog = open("Sign in", (ways.by_application ? applicationForm : ways.provider ? providerForm : tokenForm)(problem));
  dialog.addEventListener("close", askToSignIn);
}

/** A reload leaves nothing of the person's on the page. Their drafts and their place wait for them to return. */
function lock({ detail: refusal }) {
  if (location.hash) sessionStorage.setItem("place", location.hash);
  history.replaceState(null, "", HOME);
  if (!take("token")) return void askToSignIn();
  sessionStorage.setItem("refusal", refusal);
  location.reload();
}

const forever = new Promise(() => {});

/** The caller, once there is one. `report` gets what else the gateway refuses meanwhile. */
export async function signedIn(report) {
  const query = new URLSearchParams(location.search);
  if (query.has("state")) await comeBackFromProvider(query).catch((error) => sessionStorage.setItem("refusal", error.message));
  gateway.addEventListener("unauthorized", lock, { once: true });
  let caller = null;
  while (!(caller = await get("caller").catch((error) => (error.status === 401 ? forever : report(error))))) await sleep(2000);

  if ((sessionStorage.getItem("person") ?? `${caller.id}`) !== `${caller.id}`) {
    for (const name of Object.keys(sessionStorage)) if (!["token", "refresh token"].includes(name)) take(name);
    // Modules have read the last person's drafts already.
    location.replace(HOME);
    await forever;
  }
  sessionStorage.setItem("person", caller.id);
  ["signed out", "refusal"].forEach(take);
  const place = take("place");
  if (place && !location.hash) history.replaceState(null, "", place);
  return caller;
}

export async function signOut() {
  const token = sessionStorage.getItem("token");
  gateway.removeEventListener("unauthorized", lock);
  document.body.replaceChildren();
  sessionStorage.clear();
  sessionStorage.setItem("signed out", "yes");
  history.replaceState(null, "", HOME);
  const { end_session_endpoint, client_id } = (await provider().catch(() => null)) ?? {};
  if (end_session_endpoint) leaveFor(end_session_endpoint, { id_token_hint: token, client_id });
  else location.reload();
}
