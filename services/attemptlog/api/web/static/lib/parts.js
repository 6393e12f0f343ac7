// Pieces that several views use.

import { h } from "./dom.js";
import { taskLink, taskName } from "./routes.js";

export function card(title, aside, ...body) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), h("div.aside", aside)), body);
}

export const empty = (title, ...words) => h("div.empty", h("h3", title), words.map((line) => line && h("p", line)));

export function button(label, onclick, props = {}) {
  return h("button.button", { type: "button", onclick, ...props }, label);
}

// A link that looks like a button. With no address it is shown as disabled.
export const linkButton = (label, href) => h("a.button", { href, "aria-disabled": href ? null : "true" }, label);

export function taskLabel(task, tryNumber) {
  return h(
    "a.task-label",
    { href: taskLink(task, tryNumber) },
    h("strong", taskName(task)),
    h("span", h("bdi", task.dag_id), " / ", h("bdi", task.run_id)),
  );
}

export function table(headings, rows, props = {}) {
  const cells = headings.map((heading) => h("th", { scope: "col" }, heading));
  return h("table", props, h("thead", h("tr", cells)), h("tbody", rows));
}

export function gauge(used, all) {
  return h("span.gauge", { class: used < all ? "blue" : "amber" }, h("i", { vars: { share: used / all } }));
}

export const brand = (href) => h("a.brand", { href }, h("img", { src: "ui/static/icon.svg", alt: "" }), "attemptlog");
