// One try's log. The browser holds only a stretch of it, so a huge log is as quick as a short one.

import { h, hasSelection, render } from "../../lib/dom.js";
import { sentence } from "../../lib/format.js";
import { button } from "../../lib/parts.js";
import { hasStarted } from "../../lib/states.js";
import { downloadButton } from "./download.js";
import { isAtEnd, logReader } from "./reader.js";
import { logSearch } from "./search.js";

const SLOW_MS = 3000;
const QUIET = { class: "quiet" };

export function logPane(task, redraw) {
  const pane = Object.assign(document.createElement("pre"), { className: "log", tabIndex: 0, ariaLabel: "Log" });
  const source = () => ({ ...task, try_number: attempt.try_number });
  let attempt = null;
  let reader = null;
  let search = null;
  let hasOutput = false;
  let wasAtEnd = true;
  // A pane that shrinks would otherwise leave the end, and stop following it.
  pane.onscroll = () => (wasAtEnd = isAtEnd(pane));
  new ResizeObserver(() => wasAtEnd && reader?.follows && toEnd()).observe(pane);

  // A try that has not started has no log, so nothing is asked for.
  function show(chosen) {
    const before = attempt;
    attempt = chosen && hasStarted(chosen) ? chosen : null;
    if (attempt?.attempt_id !== before?.attempt_id) {
      hasOutput = false;
      search?.stop();
      search = attempt && logSearch(source(), (offset) => goTo({ offset, found: true }), redraw);
      goTo(null);
    } else if (attempt?.dispatch !== before?.dispatch) {
      // Airflow can run an attempt again after it had ended here.
      reader.complete = false;
    }
  }

  function goTo(place) {
    reader?.stop();
    reader = attempt && logReader(source(), place, pane, redraw);
  }

  function toEnd() {
    if (reader.follows) pane.scrollTop = pane.scrollHeight;
    else goTo(null);
  }

  function progress({ end, complete, follows, problem, askedAt }) {
    if (askedAt != null && performance.now() - askedAt > SLOW_MS) return "waiting for the service";
    if (end == null || complete || problem) return null;
    if (!follows) return "scroll for more";
    return attempt.stop_evidence == null && "streaming";
  }

  function draw() {
    const { lines, start, end, complete, problem, showEarlier } = reader;
    const nothing = end == null ? "Loading…" : complete ? "No output is stored for this try." : "No output yet.";
    hasOutput ||= end > 0;
    render(pane, start > 0 && button("Show earlier lines", showEarlier, { class: "earlier" }), end > 0 && lines);
    return h(
      "div.log-frame",
      { key: "log" },
      h(
        "header",
        h("h2", `Log of try ${attempt.try_number}`),
        h("span.muted", progress(reader)),
        hasOutput && h(
          "div.aside",
          search.form(),
          button("From the start", () => goTo({ offset: 0 }), QUIET),
          button("To the end", toEnd, QUIET),
          downloadButton(source(), attempt.attempt_id),
        ),
      ),
      search.results(),
      problem && h("p.notice.red", `The log cannot be read. ${sentence(problem)}`),
      !end && !problem && h("p.log.muted", nothing),
      pane,
    );
  }

  const isBeingRead = () => attempt != null && (!isAtEnd(pane) || hasSelection(pane) || search.isInUse());
  return { show, draw, isBeingRead };
}
