// How fast decisions are made, and how far behind each partition is.

import { h } from "../lib/dom.js";
import { duration, number, sentence } from "../lib/format.js";
import { card, table } from "../lib/parts.js";
import { WORRYING_LAG } from "../lib/partition-watch.js";

const CURRENT_STEPS = 3;

export function throughput({ rates, rate_seconds }) {
  const recent = rates.slice(-CURRENT_STEPS).filter((rate) => rate != null);
  const current = recent.length ? number(recent.reduce((sum, rate) => sum + rate) / recent.length) : "–";
  const peak = Math.max(...rates);
  const span = duration(rates.length * rate_seconds);
  const bar = (rate) =>
    h("i", {
      class: rate == null && "unknown",
      title: rate == null ? "Before this API process started" : `${number(rate)} a second`,
      vars: { height: peak ? rate / peak : 0 },
    });
  return card(
    "Throughput",
    `peak ${number(peak)} a second`,
    h(
      "div.throughput",
      h("p", h("strong", current), " decisions a second, heartbeats included"),
      h("div.bars", { role: "img", "aria-label": `Decisions a second in the last ${span}` }, rates.map(bar)),
      h("div.axis", h("span", `${span} ago`), h("span", "now")),
    ),
  );
}

export function partitions({ status, problem }) {
  const trouble = problem ?? status?.database_error;
  const headings = ["Partition", "Decided", "Writer lag", "Table lag"];
  return card(
    "Partitions",
    status && !trouble && health(status.partitions),
    trouble && h("p.notice.red", `The lag is not known. ${sentence(trouble)}`),
    status && h("div.partitions", { tabindex: 0 }, table(headings, status.partitions.map(partition))),
  );
}

function health(all) {
  const unowned = all.filter((it) => !it.writer || !it.projector).length;
  const behind = all.reduce((sum, it) => sum + it.writer_lag + it.projector_lag, 0);
  if (unowned) return h("span.badge.red", `${unowned} of ${all.length} unattended`);
  return behind >= WORRYING_LAG ? h("span.badge.amber", `${number(behind)} behind`) : h("span.badge.green", "keeping up");
}

function partition(it) {
  return h(
    "tr",
    h("td", it.partition),
    h("td", number(it.decided)),
    lag(it.writer_lag, it.writer, "writer"),
    lag(it.projector_lag, it.projector, "projector"),
  );
}

function lag(records, owner, role) {
  return h(
    "td",
    { title: owner && `The ${role} is ${owner}`, class: records >= WORRYING_LAG ? "late" : !records && "muted" },
    !owner && h("span.badge.red", `no ${role}`),
    " ",
    records == null ? "unknown" : number(records),
  );
}
