// Asks the coordinator for a view every second, and says so when what is shown is no longer live.
"use strict";

const POLL_MS = 1000;
const TIMEOUT_MS = 8000;
const UNAUTHORIZED = 401;

/** Null while the browser's own password serves. Once that is refused, what was typed here. */
let secret = null;

function ask(given) {
  // A relative address would inherit a password typed into the page's own, which fetch refuses.
  const address = new URL("api/view", location.origin + location.pathname);
  const own = { credentials: "omit", headers: { Authorization: `Bearer ${given}` } };
  return fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS), ...(given !== null && own) });
}

/** The view, or the HTTP status that came instead. */
async function fetchView() {
  const response = await ask(secret).catch((error) => {
    // A browser holds the request while it asks for a password. One without any is not held.
    if (error.name === "TimeoutError" && secret === null) return ask("");
    throw error;
  });
  return response.ok ? response.json() : response.status;
}

function showStale(why, heard) {
  const since = heard.toLocaleTimeString();
  document.body.classList.add("stale");
  setState(why === "No answer" ? `${why} since ${since}` : why, "bad");
  write("#stale", shown ? `What follows is how things stood at ${since}, not how they are now.` : "");
  document.title = `${why} · Grassroots`;
  const summary = find("#tiles small");
  if (summary) summary.textContent = "not known now";
}

async function refresh(heard) {
  const tried = secret;
  const view = await fetchView().catch(() => null);
  if (view === UNAUTHORIZED) {
    if (tried) write("#login .bad", "That is not the present secret.");
    if (secret === tried) secret = "";
    find("#login").hidden = false;
    showStale("Password needed", heard);
    return heard;
  }
  if (!view?.status) {
    showStale("No answer", heard);
    return heard;
  }
  find("#login").hidden = true;
  write("#login .bad", "");
  write("#stale", "");
  document.body.classList.remove("stale");
  try {
    draw(view);
    return new Date();
  } catch (error) {
    // As after an upgrade of the coordinator, whose views this page may not understand.
    showStale("Reload this page", heard);
    reportError(error);
    return heard;
  }
}

async function poll() {
  find("#login").addEventListener("submit", (event) => {
    event.preventDefault();
    // No secret has other characters, and a header cannot carry them.
    secret = find("#login input").value.trim().replace(/[^ -~]/g, "?");
    event.target.reset();
  });
  let heard = new Date();
  for (;;) {
    if (document.hidden) {
      // What was resent meanwhile is old by the time the page is seen again.
      linkCounts.clear();
      document.title = "Grassroots";
    } else {
      heard = await refresh(heard);
    }
    await new Promise((resume) => setTimeout(resume, POLL_MS));
  }
}
