// Signs in, picks the view that the address names, and keeps it up to date.
// A view has title(), load(params, signal), draw() and the pause between loads, `every`. It may have controls(), which
// need no data and are always drawn. What was loaded for one address is not drawn under another.

import { ApiError, get, serverNow, token } from "./lib/api.js";
import { connection } from "./lib/connection.js";
import { h, render } from "./lib/dom.js";
import { sentence, stopClocks } from "./lib/format.js";
import { partitionWatch } from "./lib/partition-watch.js";
import { empty } from "./lib/parts.js";
import { currentRoute, link } from "./lib/routes.js";
import { enterHistoryEntry, forgetAll, restorePlace } from "./lib/tab-memory.js";
import { applyTheme } from "./lib/theme.js";
import { taskPage } from "./task/page.js";
import { decisionSearch } from "./views/decision-search.js";
import { frame } from "./views/frame.js";
import { taskList } from "./views/list.js";
import { lockList } from "./views/locks.js";
import { overview } from "./views/overview.js";
import { signInForm, tokenIn } from "./views/sign-in.js";
import { workerList } from "./views/workers.js";

const VIEWS = new Map([
  ["", overview],
  ["tasks", taskList],
  ["task", taskPage],
  ["workers", workerList],
  ["locks", lockList],
  ["decisions", decisionSearch],
]);
const RETRY_MS = 2000;
const TICK_MS = 500;
const NO_TOKEN = new ApiError(401, "that holds no whole token. A token has three parts, with two dots between them");

// `loaded` has the address and the time of the data that the view holds.
const app = { session: null, problem: null, loaded: null, watch: partitionWatch(redraw), refresh, redraw, signOut };
let view = null;
let viewKey = null;
let loading = null;
let timer = null;
let signedInWith = token.get();

function navigate() {
  if (location.hash.startsWith("#token=")) return signInFromAddress();
  enterHistoryEntry();
  const { name, params } = currentRoute();
  const ids = name === "task" ? ["dag_id", "run_id", "task_id"].map((it) => params.get(it)) : [];
  const key = JSON.stringify([name, ...ids, params.get("map_index") ?? "-1"]);
  const arrived = key !== viewKey;
  if (arrived) {
    view?.leave?.();
    [view, viewKey] = [(VIEWS.get(name) ?? noSuchView)(app, params), key];
  }
  // A view without controls has nothing else to show, so it keeps its data until the service is in trouble.
  if (arrived || view.controls) {
    document.querySelector("dialog")?.close();
    app.loaded = null;
  }
  app.problem = null;
  view.navigated?.(params);
  redraw();
  if (arrived) {
    scrollTo(0, 0);
    document.querySelector("main")?.focus({ preventScroll: true });
  }
  refresh();
}

async function refresh() {
  clearTimeout(timer);
  loading?.abort();
  // A page that waited in the browser's history has missed the storage event.
  if (token.get() !== signedInWith) return startAfresh();
  if (!token.get()) return redraw();
  const { signal } = (loading = new AbortController());
  const address = location.hash;
  connection.asking();
  try {
    app.session ??= await get("ui/session", {}, signal);
    // The partitions carry every Dag's work, so a limited token is not shown them.
    if (app.session.limited_to) Object.assign(app.watch, { status: null, problem: null });
    else app.watch.refresh();
    await view.load(currentRoute().params, signal);
    signal.throwIfAborted();
    [app.problem, app.loaded] = [null, { address, at: serverNow() }];
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof ApiError)) reportError(error);
    app.problem = error;
    // What the service has denied must not come back as the last that was known.
    if (!error.passing) app.loaded = null;
  }
  // The answer, and a refusal above all, is for the token that asked.
  if (token.get() !== signedInWith) return startAfresh();
  if (app.problem?.passing) connection.failed(app.problem);
  else connection.answered();
  if ([401, 403].includes(app.problem?.status)) return signOut(app.problem);
  timer = setTimeout(() => document.hidden || refresh(), app.problem ? RETRY_MS : view.every);
  redraw();
  if (!app.problem) restorePlace();
}

// The fragment is never sent to a server, and this takes it out of the address bar and the tab's history.
function signInFromAddress() {
  const given = location.hash;
  history.replaceState(null, "", link(""));
  signIn(given);
}

function signIn(text) {
  if (!tokenIn(text)) return signOut(NO_TOKEN);
  token.set(tokenIn(text));
  startAfresh();
}

function signOut(refusal = null) {
  token.forget();
  startAfresh();
  app.problem = refusal;
  redraw();
}

// Nothing that one token was shown stays for the next.
function startAfresh() {
  forgetAll();
  connection.answered();
  [app.session, viewKey, signedInWith] = [null, null, token.get()];
  navigate();
}

function redraw() {
  if (!token.get()) {
    document.title = "Sign in · attemptlog";
    return render(document.getElementById("app"), signInForm(app.problem, signIn));
  }
  document.title = `${view.title()} · attemptlog`;
  const { trouble } = connection;
  const isCurrent = app.loaded?.address === location.hash;
  const shows = app.loaded && (isCurrent || !trouble);
  stopClocks(shows && trouble ? app.loaded.at : null);
  const content = drawn(() => {
    const data = shows ? view.draw() : withoutData(trouble);
    return view.controls ? [view.controls(), h("div.results", { tabindex: -1 }, data)] : data;
  });
  const connected = (isCurrent || Boolean(app.problem)) && connection.heardWithin(view.every ?? RETRY_MS);
  render(document.getElementById("app"), frame(app, viewKey, content, { trouble, connected, knownAt: shows && app.loaded.at }));
}

// A tab that outlives an upgrade may get answers that it cannot draw. The old picture would then stay, as if current.
function drawn(draw) {
  try {
    return draw();
  } catch (error) {
    reportError(error);
    return h("section.card", empty("This view cannot be drawn", "The service may have been upgraded. Reload the page."));
  }
}

function withoutData(trouble) {
  const notice = (...words) => [h("section.card", empty(...words)), view.drawWithoutData?.()];
  if (trouble) return notice("Waiting for the service", sentence(trouble), "This page tries again by itself.");
  if (!app.problem) return h("p.loading", "Loading…");
  const missing = app.problem.status === 404 && currentRoute().name === "task";
  const way = h("a", { href: link("tasks") }, "Go to the task list");
  return notice(missing ? "No such task" : "This view cannot be shown", sentence(app.problem.message), way);
}

function noSuchView() {
  const load = () => Promise.reject(new ApiError(400, "this address names no view"));
  return { title: () => "Not found", load, draw: () => null };
}

function focusSearch(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !token.get()) return;
  if (event.target.closest("input:not([type=checkbox]), textarea, select, dialog")) return;
  event.preventDefault();
  if (currentRoute().name !== "tasks") {
    history.pushState(null, "", link("tasks"));
    navigate();
  }
  view.focusSearch();
}

addEventListener("hashchange", navigate);
addEventListener("keydown", focusSearch);
// Another tab signed in or out, or switched the theme.
addEventListener("storage", (event) => (token.isChangedBy(event) ? startAfresh() : applyTheme()));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(() => document.hidden || redraw(), TICK_MS);
applyTheme();
navigate();
