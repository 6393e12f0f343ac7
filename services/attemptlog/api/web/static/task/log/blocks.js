// The stretch of a log that the browser holds, as blocks that know their offsets, so that either end can be dropped and
// read again. A block ends at a line's end, since a line that is split can be neither coloured nor collapsed.

import { hasSelection } from "../../lib/dom.js";
import { PLAIN, paint } from "./terminal.js";

const MOST_WEIGHT = 1024 * 1024;
// A node costs the browser about as much as this many characters.
const NODE_WEIGHT = 30;
const LONGEST_LINE = 128 * 1024;
const encoder = new TextEncoder();

export function logBlocks(element) {
  const blocks = [];
  const weight = () => blocks.reduce((sum, block) => sum + block.weight, 0);

  function append(text, offset, end) {
    if (!text) return;
    const open = blocks.at(-1)?.unfinished ? blocks.pop() : null;
    if (open) [text, offset] = [open.unfinished + text, open.offset];
    open?.node.remove();
    let rest = text.slice(text.lastIndexOf("\n") + 1);
    // How many bytes a replacement character stands for is unknown, so no offset can be counted back across one.
    if (rest.includes("\ufffd")) rest = text;
    const split = rest === text ? offset : end - encoder.encode(rest).length;
    const style = open?.style ?? blocks.at(-1)?.styleAfter ?? PLAIN;
    const lines = rest === text ? null : block(text.slice(0, text.length - rest.length), offset, split, style);
    const last = rest && block(rest, split, end, lines?.styleAfter ?? style);
    if (last && rest.length < LONGEST_LINE) last.unfinished = rest;
    for (const added of [lines, last].filter(Boolean)) {
      blocks.push(added);
      element.append(added.node);
    }
  }

  function prepend(text, offset, end) {
    blocks.unshift(block(text, offset, end, PLAIN));
    element.prepend(blocks[0].node);
  }

  // Drops blocks at one end while there are too many, but none that is selected or that `isInView`.
  function trim(end, isInView) {
    const index = end === "start" ? 0 : -1;
    while (isFull() && blocks.length > 1) {
      const { node } = blocks.at(index);
      if (hasSelection(node) || isInView(node)) return;
      blocks.splice(index, 1);
      node.remove();
    }
  }

  function empty() {
    blocks.length = 0;
    element.replaceChildren();
  }

  const isFull = () => weight() > MOST_WEIGHT;
  return { append, prepend, trim, empty, isFull, first: () => blocks[0], last: () => blocks.at(-1) };
}

function block(text, offset, end, style) {
  const node = document.createElement("div");
  const painted = paint(text, style);
  for (const child of painted.nodes) node.append(child);
  const weight = node.textContent.length + NODE_WEIGHT * (painted.nodes.length + 1);
  return { node, offset, end, weight, style, styleAfter: painted.style };
}
