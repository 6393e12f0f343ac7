// The task list: paging, live updates and choosing tasks to clear.

import { connection } from "../lib/connection.js";
import { h, hasSelection } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { focusResults, pager } from "../lib/pager.js";
import { button, empty } from "../lib/parts.js";
import { link, taskKey } from "../lib/routes.js";
import { clearMatching, clearTicked } from "./bulk-clear.js";
import { filterBar, filtersIn, isFiltered } from "./filters.js";
import { noTasksYet } from "./no-tasks.js";
import { readAgain, readPage } from "./task-reads.js";
import { taskTable } from "./task-table.js";
import { ticksFor } from "./ticks.js";

const PAGE = 50;
const EVERY_MS = 2000;
const POINTING_MS = 2500;

export function taskList(app) {
  const bar = filterBar();
  const pages = pager("tasks");
  let filters = null;
  let cursor = null;
  let ticks = null;
  let page = null;
  let pointedAt = -Infinity;

  function navigated(params) {
    [filters, cursor, page] = [filtersIn(params), params.get("cursor"), null];
    ticks = ticksFor(filters);
    pages.navigated(filters, params);
    bar.show(filters);
  }

  async function load(params, signal) {
    const stillSearching = () => (connection.answered(), connection.asking());
    const found = await readPage(filters, cursor, PAGE, signal, stillSearching);
    if (!page || !isInUse()) page = found;
    else page = { ...found, held: true, next_cursor: page.next_cursor, tasks: await inPlace(page.tasks, found.tasks, signal) };
  }

  // Rows do not move from under the pointer, the keyboard, ticks or selected text.
  function isInUse() {
    const rows = document.querySelector(".tasks");
    const pointing = performance.now() - pointedAt < POINTING_MS;
    return Boolean(rows) && (pointing || page.tasks.some(ticks.of) || rows.matches(":has(:focus-visible)") || hasSelection(rows));
  }

  function actions() {
    const ticked = ticks.all();
    const deselect = () => {
      ticks.remove(ticked);
      app.redraw();
    };
    const done = () => {
      deselect();
      app.refresh();
    };
    if (ticked.length) {
      return [
        button("Deselect", () => (deselect(), focusResults()), { class: "quiet" }),
        button(`Clear ${counted(ticked.length, "selected task")}…`, () => clearTicked(ticked, done), { class: "primary" }),
      ];
    }
    const ours = page.tasks.some((task) => !task.external);
    return isFiltered(filters) && ours && button("Clear all matching…", () => clearMatching(filters, done));
  }

  function summary() {
    // A search that was too wide to count may still have been read to its end.
    const whole = !cursor && !page.next_cursor && !page.held;
    const matches = whole ? page.tasks.length : Math.max(page.matches, page.uncounted ? page.tasks.length : 0);
    const order = page.by_name ? "by name, since the search is too wide to sort by time" : "latest change first";
    return h(
      "p.muted",
      h("strong", { role: "status" }, page.uncounted && !whole ? `${number(matches)}+ tasks` : counted(matches, "task")),
      page.held ? " now · rows stay in place while you work with them" : page.tasks.length > 0 && ` · ${order}`,
    );
  }

  function nothing() {
    if (cursor) return empty("No more tasks", "No later task matches now.");
    if (!isFiltered(filters)) return noTasksYet();
    const q = filters.q && !filters.q.includes("*") && (filters.q.includes("/") ? `${filters.q}*` : `*${filters.q}*`);
    return empty(
      "No task matches",
      q && h("a", { href: link("tasks", { ...filters, q }) }, "Try ", h("code", q), ", where * is any text"),
      h("a", { href: link("tasks") }, "Remove the search and the filters"),
    );
  }

  function draw() {
    const mayClear = app.session?.scope === "operator";
    const onpointermove = () => (pointedAt = performance.now());
    return h(
      "section.card",
      h("header", summary(), h("div.aside", mayClear && actions())),
      page.tasks.length ? taskTable(page.tasks, mayClear ? ticks : null, app.redraw, { onpointermove }) : nothing(),
      pages.draw(page.next_cursor),
    );
  }

  return {
    // A search that reads far is repeated less often.
    get every() {
      return EVERY_MS * Math.min(page?.requests ?? 1, 30);
    },
    title: () => "Tasks",
    controls: () => [h("h1", "Tasks"), bar.draw(page)],
    navigated,
    load,
    draw,
    focusSearch: bar.focus,
    leave: bar.cancel,
  };
}

// Each row as it is now, even if it has left the page or the filter.
async function inPlace(shown, fresh, signal) {
  const onPage = new Map(fresh.map((task) => [taskKey(task), task]));
  const others = await readAgain(shown.filter((task) => !onPage.has(taskKey(task))), signal);
  return shown.map((task) => onPage.get(taskKey(task)) ?? others.get(taskKey(task)) ?? { ...task, forgotten: true });
}
