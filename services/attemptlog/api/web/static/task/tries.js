// The try selector, and below it the chosen try's log or the reason that it has none.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { empty, linkButton } from "../lib/parts.js";
import { taskLink } from "../lib/routes.js";
import { FINISHED, badge, hasStarted } from "../lib/states.js";
import { countdown } from "./situation.js";

// The live try's link names no try, so that the page goes on following the task.
export const tryLink = (task, tryNumber) => taskLink(task, tryNumber < task.try_number ? tryNumber : null);

export function triesCard({ task, tries, chosen, wanted }, log) {
  const started = chosen && hasStarted(chosen);
  return h(
    "section.card",
    { "aria-label": "Tries" },
    task.try_number > 1 && selector(task, tries, chosen),
    wanted > task.try_number && h("p.notice.amber", `There is no try ${wanted}. This is the latest.`),
    chosen?.error && h("pre.notice.red.error", { tabindex: 0, "aria-label": "Error" }, chosen.error),
    started ? log.draw() : withoutLog(task, chosen, tries),
  );
}

function selector(task, tries, chosen) {
  const tab = ({ attempt }) =>
    h(
      "a.tab",
      { key: attempt.try_number, href: tryLink(task, attempt.try_number), "aria-current": attempt === chosen && "true" },
      h("strong", `Try ${attempt.try_number}`),
      " ",
      badge(attempt.state),
    );
  return h(
    "nav.selector",
    { "aria-label": "Try selector" },
    h("div.tabs", { onkeydown: stepWithArrows }, tries.map(tab)),
    tries.length > 0 && tries.length < task.try_number && pager(task, tries[0].attempt, tries.at(-1).attempt),
  );
}

function stepWithArrows(event) {
  const side = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" }[event.key];
  const tab = side && !event.altKey && !event.metaKey && event.target[side];
  if (!tab) return;
  event.preventDefault();
  tab.focus();
  tab.click();
}

function pager(task, first, last) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = tryLink(task, event.target.elements.try.valueAsNumber);
  };
  const field = h("input", { name: "try", type: "number", min: 1, max: task.try_number, required: true });
  return h(
    "form.pager",
    { onsubmit },
    h("span.muted", `Tries ${first.try_number} to ${last.try_number} of ${number(task.try_number)}`),
    h("label", "Go to try ", field),
    linkButton("Older", first.try_number > 1 && tryLink(task, first.try_number - 1)),
    linkButton("Newer", !last.live && tryLink(task, last.try_number + 1)),
    linkButton("Latest", !last.live && taskLink(task)),
  );
}

function withoutLog(task, attempt, tries) {
  if (!attempt) return empty("No attempt is allocated", "Try 1 and its UUID come into being when the task is scheduled.");
  const earlier = tries.findLast((it) => it.attempt.try_number < attempt.try_number && hasStarted(it.attempt))?.attempt;
  const way = earlier && linkButton(`See the log of try ${earlier.try_number}`, tryLink(task, earlier.try_number));
  if (FINISHED.includes(attempt.state)) return empty(`Try ${attempt.try_number} never started`, "It has no log.", way);
  const due = attempt.due_at && ["It is due ", h("strong", countdown(attempt.due_at)), ". "];
  return empty(`Try ${attempt.try_number} has not started`, [due, "Its log will appear here when it runs."], way);
}
