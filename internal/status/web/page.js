// @ts-check
// Keeps the page live. The server renders it, and this brings what is shown up to date.
import { morph } from "./morph.js";
import { refreshReadout } from "./readout.js";

const REFRESH_MS = 2000;
/** A tab in the background still shows the state in its title. */
const HIDDEN_REFRESH_MS = 15000;
const TIMEOUT_MS = 5000;
/** The longest that a pressed button or link holds the page still. */
const PRESS_MS = 10000;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const lost = /** @type {HTMLElement} */ (document.getElementById("lost"));

/** The models whose replicas the reader has asked for. */
const opened = new Set(new URLSearchParams(location.search).getAll("open"));

let timer = 0;
/** Counts refreshes, so that the answer to an earlier one is dropped. */
let round = 0;
let updatedAt = new Date();
/** @type {Promise<unknown>} settles once nothing is pressed, and the click has been handled */
let released = Promise.resolve();

/** @returns {Promise<Document>} the page as it is now, with clock times in the reader's zone */
async function fetchPage() {
  const url = new URL(location.href);
  // fetch refuses a URL that holds credentials; the browser sends them anyway.
  url.username = url.password = "";
  url.searchParams.set("tz", Intl.DateTimeFormat().resolvedOptions().timeZone ?? "");
  url.searchParams.set("utc_offset", String(-new Date().getTimezoneOffset()));
  url.searchParams.set("keep", main.dataset.shown ?? "");
  url.searchParams.set("filter", /** @type {HTMLInputElement | null} */ (document.getElementById("filter"))?.value ?? "");
  url.searchParams.delete("open");
  for (const model of opened) url.searchParams.append("open", model);
  const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!reply.ok) throw new Error(`status ${reply.status}`);
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

/**
 * @param {Document | null} fresh is null if the server did not answer
 * @returns {void}
 */
function show(fresh) {
  const next = fresh?.querySelector("main");
  lost.hidden = Boolean(next);
  if (!fresh || !next) {
    document.title = "stale · tokenpace";
    /** @type {Element} */ (lost.firstElementChild).textContent = updatedAt.toLocaleTimeString("en-GB");
    return;
  }
  updatedAt = new Date();
  document.title = fresh.title;
  morph(main, next);
  refreshReadout();
}

/** @returns {Promise<void>} */
async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const fresh = await fetchPage().catch(() => null);
  await released;
  if (mine !== round) return;
  timer = setTimeout(refresh, document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
  show(fresh);
}

/**
 * @param {HTMLAnchorElement} link
 * @returns {Promise<void>}
 */
async function pick(link) {
  history.pushState(null, "", link.getAttribute("href"));
  await refresh();
  const detail = document.getElementById("detail");
  // On a phone, or below a long list, the model's part of the page is out of sight.
  if (link.search !== "" && detail !== null && (detail.getBoundingClientRect().top < 0 || detail.getBoundingClientRect().bottom > innerHeight)) {
    detail.scrollIntoView();
  }
}

/**
 * @param {string} text
 * @returns {Promise<boolean>} whether it is on the clipboard
 */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Only https and localhost have navigator.clipboard.
    /** @type {(event: ClipboardEvent) => void} */
    const fill = (event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const done = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    return done;
  }
}

document.addEventListener("click", async (event) => {
  const target = /** @type {Element} */ (event.target).closest("[data-pick], [data-open], [data-copy]");
  if (target instanceof HTMLAnchorElement && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    const model = target.dataset.open;
    if (model === undefined) return pick(target);
    if (!opened.delete(model)) opened.add(model);
    await refresh();
  } else if (target instanceof HTMLButtonElement) {
    target.dataset.copied = (await copy(target.dataset.copy ?? "")) ? "Copied" : "The browser refused to copy";
    setTimeout(() => delete target.dataset.copied, 1500);
  }
});

// A click is lost if what was pressed moves away before the release.
document.addEventListener("pointerdown", (event) => {
  if (/** @type {Element} */ (event.target).closest("a, button, summary") === null || event.button !== 0) return;
  released = new Promise((resolve) => {
    setTimeout(resolve, PRESS_MS);
    for (const type of ["click", "pointercancel"]) addEventListener(type, () => setTimeout(resolve), { once: true });
  });
});

addEventListener("popstate", refresh);
main.addEventListener("input", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
