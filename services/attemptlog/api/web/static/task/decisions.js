// The decisions of a task or of one try in plain words, newest first, with heartbeats folded.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, clockTime, counted, moment, sentence } from "../lib/format.js";
import { button, card } from "../lib/parts.js";
import { taskLink } from "../lib/routes.js";
import { tone } from "../lib/states.js";

export function decisionList(name, redraw) {
  const opened = new Set();
  let list = { items: [] };
  let problem = null;

  // `sequence` is that of the task's newest decision.
  async function refresh(try_number, sequence, signal) {
    if (list.try_number === try_number && list.sequence === sequence) return;
    const { decisions, more } = await get("ui/decisions", { ...name, try_number }, signal);
    const kept = list.try_number === try_number ? list.items : [];
    const joint = kept.findIndex((item) => item.sequence === decisions.at(-1)?.sequence);
    // If the new page does not reach what is shown, keeping both would hide a gap.
    const older = joint < 0 ? [] : kept.slice(joint + 1);
    list = { try_number, sequence, items: [...decisions, ...older], more: joint < 0 ? more : list.more };
  }

  async function showOlder() {
    const { try_number, items } = list;
    const before = items.at(-1).sequence;
    try {
      const { decisions, more } = await get("ui/decisions", { ...name, try_number, before, limit: 100 });
      const fits = list.try_number === try_number && list.items.at(-1).sequence === before;
      if (fits) list = { ...list, items: [...list.items, ...decisions], more };
      problem = null;
    } catch (error) {
      problem = sentence(error.message);
    }
    redraw();
  }

  function row(group) {
    const [{ decision, explanation }] = group;
    const key = group.at(-1).sequence;
    const toggle = () => {
      if (!opened.delete(key)) opened.add(key);
      redraw();
    };
    const raw = () => group.map((item) => JSON.stringify(item.decision, null, 2)).join("\n");
    return h(
      "li",
      { key, class: decision.outcome },
      moment(decision.at, clockTime(decision.at)),
      h("span.kind.dotted", { class: decision.outcome === "applied" ? tone(decision.live.state) : "grey" }, decision.type),
      h("p", group.length > 1 && h("strong", `${group.length} times: `), explanation),
      button("JSON", toggle, { class: "quiet", "aria-expanded": String(opened.has(key)) }),
      opened.has(key) && h("pre.raw", { tabindex: 0 }, raw()),
    );
  }

  function draw({ task, wanted, stale }) {
    const { try_number, items, more } = list;
    if (try_number !== (wanted && Math.min(wanted, task.try_number))) return card("Decisions", "Loading…");
    const ofLiveTry = !try_number || try_number === task.try_number;
    return card(
      "Decisions",
      try_number
        ? [`Of try ${try_number}, newest first, in UTC ·`, h("a", { href: taskLink(task) }, "All tries")]
        : "Newest first, in UTC",
      ofLiveTry && !stale && task.held && task.heartbeats > 0 && heartbeats(task),
      h("ol.decisions", folded(items).map(row)),
      more && h("footer.pager", problem && h("span.muted", problem), button("Show older decisions", showOlder)),
    );
  }

  return { refresh, draw };
}

// Accepted heartbeats are only counted: here while the attempt runs, and then in the decision that ends it.
function heartbeats({ heartbeats: count, try_number, last_sign_of_life }) {
  return h("p.rule", `${counted(count, "heartbeat")} from try ${try_number} so far, the last `, ago(last_sign_of_life));
}

function folded(items) {
  const groups = [];
  for (const item of items) {
    const repeats = item.decision.type === "heartbeat" && item.explanation === groups.at(-1)?.[0].explanation;
    if (repeats) groups.at(-1).push(item);
    else groups.push([item]);
  }
  return groups;
}
