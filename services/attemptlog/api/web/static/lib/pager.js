// First, Previous and Next for a list whose cursor is in the address.

import { h } from "./dom.js";
import { linkButton } from "./parts.js";
import { link } from "./routes.js";
import { recall, remember } from "./tab-memory.js";

export function pager(view) {
  let filters = {};
  let cursor = null;
  const at = (place) => link(view, { ...filters, cursor: place });

  function navigated(wanted, params) {
    if (params.get("cursor") !== cursor) {
      scrollTo(0, 0);
      // The link that had the focus is about to go.
      if (!document.activeElement.matches("input, select")) focusResults();
    }
    [filters, cursor] = [wanted, params.get("cursor")];
  }

  function draw(next) {
    if (!cursor && !next) return null;
    // Cursors lead only forward, so the way back is noted on the way there.
    const onclick = () => remember(`before.${at(next)}`, at(cursor));
    return h(
      "footer.pager",
      linkButton("First", cursor && at(null)),
      linkButton("Previous", cursor && recall(`before.${at(cursor)}`)),
      h("span", { onclick: next && onclick }, linkButton("Next", next && at(next))),
    );
  }

  return { navigated, draw };
}

export const focusResults = () => document.querySelector(".results")?.focus({ preventScroll: true });
