// The try selector, and below it the chosen try: its command, its result, and its log or the reason that it has none.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { empty, linkButton } from "../lib/parts.js";
import { taskLink } from "../lib/routes.js";
import { FINISHED, hasStarted } from "../lib/states.js";
import { account, outcome } from "./interventions.js";
import { withoutCodes } from "./log/terminal.js";
import { countdown } from "./situation.js";

export function triesCard(shown, log) {
  const { task, chosen, wanted } = shown;
  return h(
    "section.card",
    { "aria-label": "Tries" },
    task.try_number > 1 && selector(shown),
    wanted > task.try_number && h("p.notice.amber", `There is no try ${wanted}. This is the latest.`),
    chosen && particulars(chosen),
    chosen && hasStarted(chosen.attempt) ? log.draw() : withoutLog(shown),
  );
}

function particulars({ attempt, interventions, command, result, result_is_cut }) {
  const code = (text) => text != null && h("pre", { tabindex: 0 }, text);
  const rest = result_is_cut && h("p.muted", "This is its beginning. ", h("code", "attemptlog result"), " prints all of it.");
  const theirs = attempt.external && [`Try ${attempt.external.try_number}, `, h("code", attempt.external.id)];
  const rows = [["Command", code(command)], ["Result", result != null && [code(result), rest]], ["In Airflow", theirs]];
  const row = ([label, value]) => value && h("div", { key: label }, h("dt", label), h("dd", value));
  return [
    // Those of the live try are in the status above.
    !attempt.live && interventions.map((it) => h("p.notice.grey.deed", account(it))),
    attempt.error && h("pre.notice.red.error", { tabindex: 0, "aria-label": "Error" }, withoutCodes(attempt.error)),
    h("dl.particulars", rows.map(row)),
  ];
}

function selector({ task, tries, chosen, wanted }) {
  const tab = (it) =>
    h(
      "a.tab",
      { key: it.attempt.try_number, href: taskLink(task, it.attempt.try_number), "aria-current": it === chosen && "true" },
      h("strong", `Try ${it.attempt.try_number}`),
      " ",
      outcome(it),
    );
  const following = wanted
    ? h("a.following", { href: taskLink(task) }, "Follow the latest try")
    : h("span.following.muted", "Following the latest try");
  return h(
    "nav.selector",
    { "aria-label": "Try selector" },
    h("div.choices", h("div.tabs", { onkeydown: stepWithArrows }, tries.map(tab)), following),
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
    location.hash = taskLink(task, event.target.elements.try.valueAsNumber);
  };
  const field = h("input", { name: "try", type: "number", min: 1, max: task.try_number, required: true });
  return h(
    "form.pager",
    { onsubmit },
    h("span.muted", `Tries ${first.try_number} to ${last.try_number} of ${number(task.try_number)}`),
    h("label", "Go to try ", field),
    linkButton("Older", first.try_number > 1 && taskLink(task, first.try_number - 1)),
    linkButton("Newer", !last.live && taskLink(task, last.try_number + 1)),
  );
}

function withoutLog({ task, tries, chosen, wanted, stale }) {
  const attempt = chosen?.attempt;
  if (!attempt && task.try_number > 0) return empty(`Loading ${wanted ? `try ${wanted}` : "the latest try"}…`);
  if (!attempt) return empty("No attempt is allocated", "Try 1 and its UUID come into being when the task is scheduled.");
  const earlier = tries.findLast((it) => it.attempt.try_number < attempt.try_number && hasStarted(it.attempt))?.attempt;
  const way = earlier && linkButton(`See the log of try ${earlier.try_number}`, taskLink(task, earlier.try_number));
  if (FINISHED.includes(attempt.state)) return empty(`Try ${attempt.try_number} never started`, "It has no log.", way);
  if (stale) return empty(`Try ${attempt.try_number} had not started`, "That is the last that is known.", way);
  const due = attempt.due_at && ["It is due ", h("strong", countdown(attempt.due_at)), ". "];
  return empty(`Try ${attempt.try_number} has not started`, [due, "Its log will appear here when it runs."], way);
}
