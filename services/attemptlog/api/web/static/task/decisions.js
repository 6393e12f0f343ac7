// A task's decisions in plain words, newest first, with heartbeats folded.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, clockTime, counted, moment, sentence } from "../lib/format.js";
import { button, card } from "../lib/parts.js";
import { tone } from "../lib/states.js";

export function decisionList(name, redraw) {
  const opened = new Set();
  let items = [];
  let more = false;
  let problem = null;

  async function refresh(signal) {
    const page = await get("ui/decisions", name, signal);
    const joint = items.findIndex((item) => item.sequence === page.decisions.at(-1)?.sequence);
    // If the new page does not reach what is shown, keeping both would hide a gap.
    [items, more] = joint < 0 ? [page.decisions, page.more] : [[...page.decisions, ...items.slice(joint + 1)], more];
  }

  async function showOlder() {
    const before = items.at(-1).sequence;
    try {
      const page = await get("ui/decisions", { ...name, before, limit: 100 });
      if (items.at(-1).sequence === before) [items, more] = [[...items, ...page.decisions], page.more];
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

  function draw(task) {
    return card(
      "Decisions",
      "Newest first, in UTC",
      task.held && task.heartbeats > 0 && heartbeats(task),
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
