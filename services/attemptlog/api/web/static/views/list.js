// The task list: paging, live updates and choosing tasks to clear.

import { get } from "../lib/api.js";
import { h, hasSelection } from "../lib/dom.js";
import { ago, counted } from "../lib/format.js";
import { button, empty, linkButton, table, taskLabel } from "../lib/parts.js";
import { link, taskKey } from "../lib/routes.js";
import { badge } from "../lib/states.js";
import { situation } from "../task/situation.js";
import { clearMany } from "./bulk-clear.js";
import { filtersIn, meaningOfSearch, searchBox, stateChips } from "./filters.js";
import { noTasksYet } from "./overview.js";

const PAGE = 50;
const POINTING_MS = 2500;

export function taskList(app) {
  const search = searchBox();
  const chosen = new Map();
  // For each page that was reached from another, that page's cursor.
  const previous = new Map();
  let filters = null;
  let cursor = null;
  let page = null;
  let pointedAt = -Infinity;
  let wantsSearch = false;

  function navigated(params) {
    const wanted = filtersIn(params);
    if (JSON.stringify(wanted) !== JSON.stringify(filters)) [chosen, previous].forEach((it) => it.clear());
    if (params.get("cursor") !== cursor) scrollTo(0, 0);
    [filters, cursor] = [wanted, params.get("cursor")];
    search.show(filters);
  }

  async function load(params, signal) {
    const address = params.toString();
    const found = await readPage(filters, cursor, PAGE, signal);
    const held = page?.address === address && isInUse();
    page = held ? { ...page, counts: found.counts, tasks: inPlace(page.tasks, found.tasks) } : found;
    Object.assign(page, { address, held });
    if (page.next_cursor) previous.set(page.next_cursor, cursor);
  }

  // Rows do not move from under the pointer, the keyboard or selected text.
  function isInUse() {
    const rows = document.querySelector(".tasks");
    const pointing = performance.now() - pointedAt < POINTING_MS;
    return Boolean(rows) && (pointing || chosen.size > 0 || rows.matches(":has(:focus-visible)") || hasSelection(rows));
  }

  function choose(tasks, checked) {
    for (const task of tasks) checked ? chosen.set(taskKey(task), task) : chosen.delete(taskKey(task));
    app.redraw();
  }

  function checkbox(label, tasks) {
    const checked = tasks.every((task) => chosen.has(taskKey(task)));
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange: () => choose(tasks, !checked) });
  }

  function rows(mayClear) {
    const row = (task) =>
      h(
        "tr",
        { key: taskKey(task), class: task.gone && "gone", title: task.gone && "It has left this page and may have changed" },
        h("td.choose", mayClear && checkbox(`Select ${task.task_id}`, [task])),
        h("td.name", taskLabel(task)),
        h("td.state", badge(task.state)),
        h("td.try", h("span", "try "), task.try_number),
        h("td.doing", situation(task).title),
        h("td.since", ago(task.state_since)),
      );
    const headings = [mayClear && checkbox("Select this page", page.tasks), "Task", "State", "Try", "Now", "Changed"];
    const onpointermove = () => (pointedAt = performance.now());
    return table(headings, page.tasks.map(row), { class: "tasks", onpointermove });
  }

  function clearButton() {
    const done = () => {
      chosen.clear();
      app.refresh();
    };
    if (chosen.size) {
      const listed = async () => inPlace([...chosen.values()], page.tasks);
      return [
        button("Deselect", () => choose([...chosen.values()], false), { class: "quiet" }),
        button(`Clear ${counted(chosen.size, "selected task")}…`, () => clearMany(listed, done), { class: "primary" }),
      ];
    }
    const matching = async (most) => (await readPage(filters, null, most)).tasks;
    return isFiltered() && page.tasks.length > 0 && button("Clear all matching…", () => clearMany(matching, done));
  }

  const isFiltered = () => Boolean(filters.q) || filters.state.length > 0;

  function nothing() {
    if (cursor) return empty("No more tasks", "The tasks that were on this page have changed since.");
    if (!isFiltered()) return noTasksYet();
    return empty("No task matches", h("a", { href: link("tasks") }, "Remove the search and the filters"));
  }

  function pager() {
    const at = (place) => link("tasks", { ...filters, cursor: place });
    return h(
      "footer.pager",
      linkButton("First", cursor && at(null)),
      linkButton("Previous", previous.has(cursor) && at(previous.get(cursor))),
      linkButton("Next", page.next_cursor && at(page.next_cursor)),
    );
  }

  function draw() {
    const mayClear = app.session?.scope === "operator";
    const order = page.by_name ? "Too many match to sort by time, so these are by name" : "Latest change first";
    if (wantsSearch) queueMicrotask(() => search.element.focus());
    wantsSearch = false;
    return [
      h("h1", "Tasks"),
      h("div.filters", search.element, meaningOfSearch(filters, page), stateChips(filters, page.counts)),
      h(
        "section.card",
        h(
          "header",
          h("p.muted", page.held ? "Rows stay in place while you work with them" : order),
          h("div.aside", mayClear && clearButton()),
        ),
        page.tasks.length ? rows(mayClear) : nothing(),
        (cursor || page.next_cursor) && pager(),
      ),
    ];
  }

  function focusSearch() {
    wantsSearch = true;
    app.redraw();
  }

  return { every: 2000, title: () => "Tasks", navigated, load, draw, focusSearch, leave: search.cancel };
}

// One request reads a bounded number of rows, so it can take several to fill a page.
async function readPage(filters, cursor, size, signal) {
  const tasks = new Map();
  let page = { next_cursor: cursor };
  do {
    const limit = Math.min(size - tasks.size, 1000);
    page = await get("ui/tasks", { ...filters, cursor: page.next_cursor, limit }, signal);
    for (const task of page.tasks) tasks.set(taskKey(task), task);
  } while (page.next_cursor && tasks.size < size);
  return { ...page, tasks: [...tasks.values()] };
}

function inPlace(shown, fresh) {
  const byKey = new Map(fresh.map((task) => [taskKey(task), task]));
  return shown.map((task) => byKey.get(taskKey(task)) ?? { ...task, gone: true });
}
