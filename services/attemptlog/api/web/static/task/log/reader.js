// Reads a try's log into a scrolling pane, from one place outwards. To go elsewhere, stop it and make another.

import { get } from "../../lib/api.js";
import { hasSelection } from "../../lib/dom.js";
import { logBlocks } from "./blocks.js";

const PAGE_BYTES = 64 * 1024;
const CONTEXT_BYTES = 4 * 1024;
const EVERY_MS = 700;

export const isAtEnd = (pane) => pane.scrollHeight - pane.scrollTop - pane.clientHeight < 40;

// `place` has the `offset` of the line to show first, and whether a search `found` it. With none, it follows the end.
export function logReader(source, place, pane, redraw) {
  const stopper = new AbortController();
  const ask = (route, params) => get(route, { ...source, ...params }, stopper.signal);
  const lines = document.createElement("div");
  const blocks = logBlocks(lines);
  const reader = { lines, follows: !place, start: 0, end: null, complete: false, problem: null, askedAt: null };

  async function openAtTheEnd() {
    const { text, offset, next_offset, complete } = await ask("v1/logs/earlier", { limit: PAGE_BYTES });
    blocks.empty();
    blocks.append(text, offset, next_offset);
    Object.assign(reader, { start: offset, end: next_offset, complete });
    redraw();
    pane.scrollTop = pane.scrollHeight;
  }

  async function openAtThePlace() {
    const [before, { text, next_offset, complete }] = await Promise.all([
      ask("v1/logs/earlier", { before: place.offset, limit: CONTEXT_BYTES }),
      ask("v1/logs", { offset: place.offset }),
    ]);
    blocks.append(text, place.offset, next_offset);
    const first = blocks.first()?.node;
    if (place.found) first?.classList.add("found");
    if (before.text) blocks.prepend(before.text, before.offset, place.offset);
    Object.assign(reader, { start: before.offset, end: next_offset, complete });
    redraw();
    pane.scrollTop = place.found && first ? first.offsetTop - pane.clientHeight / 3 : 0;
  }

  async function readLater() {
    const offset = reader.end;
    const { text, next_offset, complete } = await ask("v1/logs", { offset });
    // Earlier lines have pushed that end out meanwhile.
    if (offset !== reader.end) return;
    const sticks = reader.follows && isAtEnd(pane) && !hasSelection(pane);
    // The log grows faster than it is read.
    if (sticks && next_offset - offset > 3 * PAGE_BYTES) return openAtTheEnd();
    blocks.append(text, offset, next_offset);
    Object.assign(reader, { end: next_offset, complete, follows: reader.follows || !text });
    if (sticks) pane.scrollTop = pane.scrollHeight;
    keepingPlace(() => blocks.trim("start", isInView));
  }

  async function readEarlier() {
    const before = reader.start;
    const { text, offset } = await ask("v1/logs/earlier", { before, limit: 2 * PAGE_BYTES });
    if (before !== reader.start) return;
    keepingPlace(() => blocks.prepend(text, offset, before));
    const last = blocks.last();
    blocks.trim("end", isInView);
    if (blocks.last() !== last) Object.assign(reader, { end: blocks.last().end, complete: false, follows: false });
  }

  function isInView(node) {
    return node.offsetTop < pane.scrollTop + pane.clientHeight && node.offsetTop + node.offsetHeight > pane.scrollTop;
  }

  // For a change above the lines that are being read.
  function keepingPlace(change) {
    const fromBottom = pane.scrollHeight - pane.scrollTop;
    change();
    reader.start = blocks.first()?.offset ?? reader.start;
    redraw();
    if (pane.scrollHeight - pane.scrollTop !== fromBottom) pane.scrollTop = pane.scrollHeight - fromBottom;
  }

  async function attempt(step) {
    reader.askedAt = performance.now();
    reader.problem = await step().then(() => null, (error) => error.message);
    reader.askedAt = null;
    redraw();
  }

  async function keepReading() {
    while (!stopper.signal.aborted) {
      const hasRoom = isAtEnd(pane) || (reader.follows && !blocks.isFull());
      if (reader.end == null) await attempt(place ? openAtThePlace : openAtTheEnd);
      else if (!reader.complete && hasRoom && !document.hidden) await attempt(readLater);
      await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
    }
  }

  keepReading();
  return Object.assign(reader, { showEarlier: () => attempt(readEarlier), stop: () => stopper.abort() });
}
