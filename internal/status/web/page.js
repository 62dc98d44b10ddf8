// @ts-check
// Keeps the page live. The sidecar renders it, and this swaps in the parts that have changed.
"use strict";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 10000;

/** @returns {Promise<Document>} the page as it is now, with clock times in the reader's zone */
async function fetchPage() {
  const url = new URL(location.href);
  // fetch refuses a URL that holds credentials; the browser sends them anyway.
  url.username = url.password = "";
  url.searchParams.set("utc_offset", String(-new Date().getTimezoneOffset()));
  const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!reply.ok) throw new Error(`status ${reply.status}`);
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

/**
 * @param {Element} part
 * @returns {boolean} whether the reader is selecting text in it, or has tabbed into it
 */
function inUse(part) {
  const selection = getSelection();
  const selected = selection !== null && !selection.isCollapsed && selection.containsNode(part, true);
  return selected || part.querySelector(":focus-visible") !== null;
}

/**
 * @param {Document} fresh
 * @returns {void}
 */
function show(fresh) {
  document.title = fresh.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (next !== null && !next.isEqualNode(part) && !inUse(part)) part.replaceWith(next);
  }
}

/** @returns {Promise<void>} */
async function refresh() {
  const lost = /** @type {HTMLElement} */ (document.getElementById("lost"));
  try {
    if (!document.hidden) {
      show(await fetchPage());
      lost.hidden = true;
    }
  } catch {
    lost.hidden = false;
  }
  setTimeout(refresh, REFRESH_MS);
}

refresh();
