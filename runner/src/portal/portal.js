// This script keeps the page live. The server renders everything. The script asks for the page
// again and patches in what changed, so that focus, scrolling, selections and typed text stay as
// they are.

const POLL_MS = 1000;
const HIDDEN_POLL_MS = 5000;
/** An agent chooses when a question appears, so clicks are ignored for this long after the list moves. */
const SETTLE_MS = 500;
/** A log that is being followed drops its oldest lines when it has more than this many. */
const MAX_LOG_LINES = 5000;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const notice = /** @type {HTMLElement} */ (document.getElementById("notice"));
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
/** @type {Map<string, {view: Element, scroll: number, focus: Element | null}>} This keeps the views that the user has left. */
const leftViews = new Map();
const timers = { poll: 0, settle: 0, notice: 0 };
let latestRefresh = 0;

/** @param {string} selector @param {ParentNode} within */
function all(selector, within = main) {
  return /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);
}

/** @param {string} path @param {URLSearchParams} [form] */
function ask(path, form) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  return fetch(path, { method: form ? "POST" : "GET", body: form, headers });
}

/** Returns the query for the view that the page's address names. */
function wanted() {
  const [, before, run] = location.hash.match(/^#(before-)?(r\d+)$/) ?? [];
  const seq = document.getElementById(`${run}-log`)?.dataset.seq;
  return !run ? "" : before ? `before=${run}` : `run=${run}${seq ? `&after=${seq}` : ""}`;
}

async function refresh() {
  clearTimeout(timers.poll);
  const thisRefresh = ++latestRefresh;
  const html = await ask(`/?${wanted()}`).then((reply) => reply.text()).catch(() => null);
  if (thisRefresh !== latestRefresh) return;
  timers.poll = setTimeout(refresh, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  document.body.classList.toggle("offline", !html);
  if (html) show(new DOMParser().parseFromString(html, "text/html"));
}

/** @param {Document} page */
function show(page) {
  const old = main.firstElementChild;
  const fresh = page.querySelector("main > *");
  if (!old || !fresh) return;
  document.title = page.title;
  for (const time of all("time.clock", fresh)) {
    time.textContent = clock.format(new Date(time.getAttribute("datetime") ?? ""));
  }
  if (old.id === fresh.id) update(old, fresh);
  else enter(old, fresh);
}

/**
 * Goes to another view. The overview comes back as it was left.
 * @param {Element} old @param {Element} fresh
 */
function enter(old, fresh) {
  if (old.id === "overview") leftViews.set(old.id, { view: old, scroll: scrollY, focus: document.activeElement });
  const known = leftViews.get(fresh.id);
  old.replaceWith(known?.view ?? fresh);
  if (known) patch(known.view, fresh);
  for (const log of all("[data-seq]")) log.scrollTop = log.scrollHeight;
  const section = main.querySelector(`section#${CSS.escape(location.hash.slice(1) || "-")}`);
  focus(section?.querySelector("h2") ?? (known?.focus?.isConnected ? known.focus : main.querySelector("h1")));
  if (section) section.scrollIntoView();
  else scrollTo(0, known?.scroll ?? 0);
}

/** @param {Element} old @param {Element} fresh */
function update(old, fresh) {
  const questions = () => all(".ask button").map((button) => `${button.closest(".ask")?.id} ${button.offsetTop}`).join();
  const before = questions();
  const focused = document.activeElement;
  const heading = focused?.closest("section, main > *")?.querySelector("h1, h2");
  const followed = all("[data-seq]").filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight < 8);
  patch(old, fresh);
  for (const log of followed) {
    while (log.childElementCount > MAX_LOG_LINES) log.firstChild?.remove();
    log.scrollTop = log.scrollHeight;
  }
  // The focus goes to a heading, and never to the next card's button, which a second Enter would
  // press.
  if (focused && !focused.isConnected) focus(heading?.isConnected ? heading : main.querySelector("h1"));
  if (questions() !== before) {
    document.body.classList.add("settling");
    clearTimeout(timers.settle);
    timers.settle = setTimeout(() => document.body.classList.remove("settling"), SETTLE_MS);
  }
}

/**
 * Makes `old` like `fresh`. Elements with an id are matched by id, and other nodes by position.
 * @param {Node} old @param {Node} fresh
 */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // The server sends only a log's new lines, so they are appended.
  if (old.hasAttribute("data-seq")) return old.append(...[...fresh.children].filter((line) => !document.getElementById(line.id)));

  const ids = new Set([...fresh.children].map(idOf));
  const named = new Map([...old.children].filter(idOf).map((child) => [child.id, child]));
  named.forEach((child, id) => ids.has(id) || child.remove());
  let at = old.firstChild;
  for (const next of [...fresh.childNodes]) {
    const match = idOf(next) ? named.get(idOf(next)) : at?.nodeName === next.nodeName && !idOf(at) ? at : null;
    // Moving an element would take its focus away, so the nodes before it are removed instead.
    while (match && at && at !== match && !idOf(at)) at = drop(at);
    if (match && at === match) at = at.nextSibling;
    else old.insertBefore(match ?? next, at);
    if (match) patch(match, next);
  }
  while (at) at = drop(at);
}

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/**
 * Removes a node, and returns its next sibling.
 * @param {ChildNode} node
 */
function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/** @param {Element | null | undefined} element */
function focus(element) {
  if (element instanceof HTMLElement) element.focus({ preventScroll: true });
}

/**
 * Shows a notice. A failure's notice stays until the user closes it.
 * @param {string} text @param {boolean} ok
 */
function say(text, ok) {
  notice.className = text && (ok ? "good" : "bad");
  all("p", notice)[0].textContent = text;
  clearTimeout(timers.notice);
  if (text && ok) timers.notice = setTimeout(say, 5000, "", true);
}

main.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  const button = /** @type {HTMLButtonElement | null} */ (event.submitter);
  if (form.hasAttribute("aria-busy")) return;
  const fields = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  if (button?.name) fields.set(button.name, button.value);
  form.setAttribute("aria-busy", "true");
  try {
    const reply = await ask(button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "", fields);
    say(reply.status === 401 ? "Open the link that the portal printed." : await reply.text(), reply.ok);
  } catch {
    say("The portal does not answer.", false);
  }
  await refresh();
  form.removeAttribute("aria-busy");
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (target instanceof HTMLTextAreaElement) {
    if (key === "Enter" && hasModifier && target.required) target.form?.requestSubmit();
  } else if (key === "Escape") {
    if (notice.className) say("", true);
    else if (wanted()) location.hash = "";
  } else if ((key === "j" || key === "k") && !hasModifier) {
    const stops = all("[data-stop]").filter((stop) => !stop.closest("details:not([open]) > :not(summary)"));
    const here = document.activeElement ?? main;
    const lies = (/** @type {number} */ side) => (/** @type {Node} */ stop) => here.compareDocumentPosition(stop) & side;
    const [earlier, later] = [Node.DOCUMENT_POSITION_PRECEDING, Node.DOCUMENT_POSITION_FOLLOWING];
    (key === "j" ? stops.find(lies(later)) : stops.filter(lies(earlier)).pop())?.focus();
  }
});

all("button", notice)[0].addEventListener("click", () => say("", true));
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);

// The token is kept in session storage, which, unlike a cookie, belongs to this tab and this port
// alone.
const token = new URLSearchParams(location.search).get("token");
if (token && !document.getElementById("locked")) sessionStorage.setItem("token", token);
history.replaceState(null, "", `/${location.hash}`);
refresh();
