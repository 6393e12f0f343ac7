// Signs in, picks the view that the address names, and keeps it up to date.
// A view has title(), draw(), load(params, signal) and the pause between loads, `every`.

import { ApiError, get, serverNow, token } from "./lib/api.js";
import { h, render } from "./lib/dom.js";
import { sentence } from "./lib/format.js";
import { partitionWatch } from "./lib/partition-watch.js";
import { empty } from "./lib/parts.js";
import { currentRoute, link } from "./lib/routes.js";
import { applyTheme } from "./lib/theme.js";
import { taskPage } from "./task/page.js";
import { frame } from "./views/frame.js";
import { taskList } from "./views/list.js";
import { overview } from "./views/overview.js";
import { signInForm } from "./views/sign-in.js";

const VIEWS = new Map([["", overview], ["tasks", taskList], ["task", taskPage]]);
const RETRY_MS = 2000;
const TICK_MS = 500;

const app = { session: null, problem: null, loadedAt: null, watch: partitionWatch(redraw), refresh, redraw, signOut };
let view = null;
let viewKey = null;
let loading = null;
let timer = null;

function navigate() {
  takeTokenFromAddress();
  const { name, params } = currentRoute();
  const ids = ["dag_id", "run_id", "task_id"].map((it) => params.get(it));
  const key = JSON.stringify([name, ...ids, params.get("map_index") ?? "-1"]);
  const arrived = key !== viewKey;
  if (arrived) {
    view?.leave?.();
    document.querySelector("dialog")?.close();
    [view, viewKey] = [(VIEWS.get(name) ?? noSuchView)(app, params), key];
    app.loadedAt = null;
  }
  if (arrived || !app.problem?.passing) app.problem = null;
  view.navigated?.(params);
  redraw();
  if (arrived) {
    scrollTo(0, 0);
    document.querySelector("main")?.focus({ preventScroll: true });
  }
  refresh();
}

// The fragment is never sent to a server, and this takes it out of the address bar and the tab's history.
function takeTokenFromAddress() {
  const given = location.hash.match(/^#token=([\w.-]+)$/);
  if (!given) return;
  token.set(given[1]);
  app.session = null;
  history.replaceState(null, "", link(""));
}

async function refresh() {
  clearTimeout(timer);
  loading?.abort();
  if (!token.get()) return redraw();
  const { signal } = (loading = new AbortController());
  try {
    app.session ??= await get("ui/session", {}, signal);
    // The partitions carry every Dag's work, so a limited token is not shown them.
    if (app.session.limited_to) app.watch.status = null;
    else app.watch.refresh();
    await view.load(currentRoute().params, signal);
    [app.problem, app.loadedAt] = [null, serverNow()];
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof ApiError)) reportError(error);
    if (error.status === 401 || error.status === 403) return signOut(error);
    app.problem = error;
  }
  timer = setTimeout(() => document.hidden || refresh(), app.problem ? RETRY_MS : view.every);
  redraw();
}

function signIn(given) {
  token.set(given);
  navigate();
}

function signOut(refusal = null) {
  token.forget();
  [app.session, viewKey] = [null, null];
  navigate();
  app.problem = refusal;
  redraw();
}

function redraw() {
  const signedIn = Boolean(token.get());
  document.title = `${signedIn ? view.title() : "Sign in"} · attemptlog`;
  render(document.getElementById("app"), signedIn ? frame(app, viewKey, content()) : signInForm(app.problem, signIn));
}

function content() {
  if (app.loadedAt && (!app.problem || app.problem.passing)) return view.draw();
  if (!app.problem) return h("p.loading", "Loading…");
  const { status, passing, message } = app.problem;
  const title = passing ? "Waiting for the service" : status === 404 ? "No such task" : "This view cannot be shown";
  const way = passing ? "This page tries again by itself." : h("a", { href: link("tasks") }, "Go to the task list");
  return [h("section.card", empty(title, sentence(message), way)), view.drawWithoutData?.()];
}

function noSuchView() {
  const load = () => Promise.reject(new ApiError(400, "this address names no view"));
  return { title: () => "Not found", load, draw: () => null };
}

function focusSearch(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !app.session) return;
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
addEventListener("storage", () => {
  applyTheme();
  if (token.get()) {
    app.session = null;
    refresh();
  } else signOut();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(() => document.hidden || redraw(), TICK_MS);
applyTheme();
navigate();
