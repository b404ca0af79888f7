// Keeps the page up to date, and sends the token with each request. All markup comes from the server.

const REFRESH_MS = 3000;
const TYPING_MS = 200;
const TOKEN = "sluice-token";

/** Counts the requests for pages, so that a late answer never replaces a newer one. */
let latest = 0;
let pending = 0;
let typing = 0;

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} text */
function say(text) {
  element("message").textContent = text;
}

/**
 * @param {string} address
 * @param {string} method
 */
function send(address, method = "GET") {
  const headers = new Headers({ "X-Sluice-Dashboard": "1" });
  const token = sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
  if (token) headers.set("Authorization", `Bearer ${token}`);
  return fetch(address, { method, headers });
}

/**
 * Changes only what differs, so that focus, selection and scrolling stay.
 * @param {Node} shown
 * @param {Node} wanted
 */
function update(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName) {
    shown.parentNode?.replaceChild(wanted, shown);
  } else if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
  } else if (!shown.isEqualNode(wanted) && !shown.matches("select:focus")) {
    for (const name of shown.getAttributeNames()) {
      if (name !== "open" && !wanted.hasAttribute(name)) shown.removeAttribute(name);
    }
    for (const { name, value } of wanted.attributes) {
      if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
    }
    const [old, fresh] = [[...shown.childNodes], [...wanted.childNodes]];
    for (const [index, child] of fresh.entries()) {
      if (old[index]) update(old[index], child);
      else shown.append(child);
    }
    for (const child of old.slice(fresh.length)) child.remove();
    if (shown instanceof HTMLSelectElement) {
      shown.selectedIndex = [...shown.options].findIndex((it) => it.defaultSelected);
    }
  }
}

/** @param {boolean} isNewPage */
async function load(isNewPage) {
  const number = ++latest;
  pending++;
  try {
    const text = await (await send(location.href)).text();
    const fresh = new DOMParser().parseFromString(text, "text/html");
    const page = fresh.getElementById("page");
    if (!page) throw new Error("the answer is no page of the dashboard");
    if (number !== latest) return;
    document.title = fresh.title;
    if (isNewPage) {
      element("page").replaceWith(page);
      element("main").focus({ preventScroll: true });
      scrollTo(0, 0);
    } else {
      update(element("page"), page);
    }
    if (isNewPage || document.body.classList.contains("offline")) say("");
    document.body.classList.remove("offline");
    element("sign-out").hidden = !sessionStorage.getItem(TOKEN);
  } catch {
    document.body.classList.add("offline");
    say("The dashboard does not answer, so this may be out of date.");
  } finally {
    pending--;
  }
}

/** @param {HTMLFormElement} form */
function filter(form) {
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    if (value) query.set(name, String(value));
  }
  history.replaceState(null, "", query.size ? `${form.action}?${query}` : form.action);
  return load(false);
}

/** @param {HTMLFormElement} form */
async function act(form) {
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const answer = await send(form.getAttribute("action") ?? "", "POST").catch(() => null);
  say(answer && answer.status !== 401 ? await answer.text() : "That did not go through.");
  setTimeout(() => load(false), 700);
}

/** @param {HTMLAnchorElement} link */
async function download(link) {
  const answer = await send(link.href).catch(() => null);
  if (!answer?.ok) return say("The file could not be made.");
  const file = document.createElement("a");
  file.href = URL.createObjectURL(await answer.blob());
  file.download = link.download;
  file.click();
  URL.revokeObjectURL(file.href);
}

document.addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (!link || !isPlain || link.hash || link.origin !== location.origin) return;
  event.preventDefault();
  if (link.download) {
    download(link);
  } else {
    history.pushState(null, "", link.href);
    load(true);
  }
});

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  event.preventDefault();
  if (form.id === "sign-in") {
    sessionStorage.setItem(TOKEN, String(new FormData(form).get("token")).replace(/[^!-~]/g, ""));
    load(true);
  } else if (form.method === "post") {
    act(form);
  } else {
    filter(form);
  }
});

document.addEventListener("input", (event) => {
  const form = event.target instanceof Element ? event.target.closest("form.filters") : null;
  clearTimeout(typing);
  if (form instanceof HTMLFormElement) typing = setTimeout(() => filter(form), TYPING_MS);
});

element("sign-out").addEventListener("click", () => {
  sessionStorage.removeItem(TOKEN);
  load(true);
});

addEventListener("popstate", () => load(!location.hash));
addEventListener("visibilitychange", () => document.hidden || load(false));
setInterval(() => document.hidden || pending > 0 || load(false), REFRESH_MS);

// The secret is taken out of the address, so that the address can be shared.
const address = new URL(location.href);
const secret = address.searchParams.get("token");
const isSignedIn = element("main").dataset.status !== "401";
if (secret) {
  if (isSignedIn) localStorage.setItem(TOKEN, secret);
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}
if (!isSignedIn) load(false);
