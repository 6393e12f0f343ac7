// Searching the whole of a try's log, on the server.

import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { counted, megabytes, sentence } from "../../lib/format.js";
import { button } from "../../lib/parts.js";
import { withoutCodes } from "./terminal.js";

const MATCHES_AT_ONCE = 100;
const LEADING_CHARACTERS = 40;

export function logSearch(source, goTo, redraw) {
  let typed = "";
  let search = null;

  function onsubmit(event) {
    event.preventDefault();
    stop();
    search = typed ? { text: typed, lines: [], offset: 0, stopper: new AbortController() } : null;
    if (search) findMore(search);
  }

  function oninput(event) {
    typed = event.target.value;
    if (!typed) stop();
    redraw();
  }

  function stop() {
    search?.stopper.abort();
    search = null;
  }

  // One call covers only as much as the server can search in two seconds.
  async function findMore(mine) {
    if (mine.busy) return;
    const wanted = mine.lines.length + MATCHES_AT_ONCE;
    [mine.busy, mine.problem] = [true, null];
    try {
      while (mine.offset != null && mine.lines.length < wanted) {
        redraw();
        const params = { ...source, q: mine.text, offset: mine.offset, limit: wanted - mine.lines.length };
        const page = await get("v1/logs/search", params, mine.stopper.signal);
        mine.lines.push(...page.lines);
        mine.offset = page.next_offset;
        if (!mine.chosen && page.lines.length) choose(page.lines[0]);
      }
    } catch (error) {
      mine.problem = error.message;
    }
    mine.busy = false;
    redraw();
  }

  function choose(line) {
    search.chosen = line;
    goTo(line.offset);
    redraw();
  }

  function form() {
    const field = { type: "search", maxlength: 256, placeholder: "Search the whole log", "aria-label": "Search the log" };
    return h("form.log-search", { key: source.try_number, onsubmit }, h("input", { ...field, oninput }));
  }

  function summary({ text, lines, offset, busy, problem }) {
    const found = [lines.length ? counted(lines.length, "line") : "No line", " with “", h("bdi", text), "”"];
    if (problem) return [found, ` so far. The search failed. ${sentence(problem)}`];
    if (busy) return lines.length || offset ? [found, ` in the first ${megabytes(offset)}. Searching…`] : "Searching…";
    return [found, offset == null ? " in all that was stored when you searched." : ` in the first ${megabytes(offset)}.`];
  }

  function row(line) {
    const props = { type: "button", onclick: () => choose(line), "aria-current": line === search.chosen && "true" };
    return h("li", h("button", props, excerpt(line.text, search.text)));
  }

  function results() {
    if (!search) return null;
    return h(
      "section.log-matches",
      { "aria-label": "Matches" },
      h(
        "p",
        h("span", { role: "status", class: search.problem && "unproven" }, summary(search)),
        search.offset != null && !search.busy && button("Search on", () => findMore(search), { class: "quiet" }),
      ),
      h("ol", search.lines.map(row)),
    );
  }

  return { form, results, stop, isInUse: () => typed !== "" };
}

function excerpt(line, wanted) {
  const text = withoutCodes(line);
  const { index } = text.match(new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i")) ?? {};
  if (index == null) return text;
  const [start, end] = [Math.max(0, index - LEADING_CHARACTERS), index + wanted.length];
  return [start > 0 && "…", text.slice(start, index), h("mark", text.slice(index, end)), text.slice(end)];
}
