// A program's output as a terminal would leave it: colours are drawn, a line that was rewritten shows its last state,
// and every other code is hidden. The result is text nodes and spans, so a log can hold neither markup nor links.

const CODES = new RegExp(
  [
    /\x1b\[([0-?]*)[ -/]*([@-~]?)/,
    // Titles, links and the like. One that is never ended hides no more than its line.
    /\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?/,
    /\x1b[ -/]*[0-~]?/,
    /[\x00-\x08\x0a-\x1f\x7f-\x9f]/,
  ].map((it) => it.source).join("|"),
  "g",
);
const NAMED = ["#777", "#d33", "#2a5", "#c90", "#47e", "#b4c", "#1aa", "#999"];
const SWITCHES = {
  1: { bold: true },
  2: { faint: true },
  3: { italic: true },
  4: { underlined: true },
  22: { bold: false, faint: false },
  23: { italic: false },
  24: { underlined: false },
  39: { ink: null },
  49: { paper: null },
};
export const PLAIN = Object.freeze({});

export const withoutCodes = (text) => text.replace(CODES, (code) => ({ "\n": "\n", "\r": " " })[code] ?? "");

// Gives the nodes, and the style that is in force at the end.
export function paint(text, style) {
  const runs = [];
  let line = [];
  let returned = false;
  let position = 0;

  function write(words) {
    if (!words) return;
    if (returned) [line, returned] = [[], false];
    line.push({ words, style });
  }

  function endLine(ending) {
    for (const run of [...line, ...ending]) {
      if (runs.at(-1)?.style === run.style) runs.at(-1).words += run.words;
      else runs.push(run);
    }
    [line, returned] = [[], false];
  }

  function rubOut() {
    const run = line.pop();
    const words = run?.words.slice(0, run.words.codePointAt(run.words.length - 2) > 0xffff ? -2 : -1);
    if (words) line.push({ ...run, words });
  }

  for (const { 0: code, 1: parameters, 2: action, index } of text.matchAll(CODES)) {
    write(text.slice(position, index));
    position = index + code.length;
    if (code === "\n") endLine([{ words: "\n", style }]);
    else if (code === "\r" || (action === "G" && Number(parameters) <= 1)) returned = true;
    else if (code === "\b") rubOut();
    else if (action === "m" && /^[\d;:]*$/.test(parameters)) style = restyled(style, parameters);
  }
  write(text.slice(position));
  endLine([]);
  return { nodes: runs.map(node), style };
}

function restyled(style, parameters) {
  const groups = parameters.split(";");
  while (groups.length) {
    const [code, ...details] = groups.shift().split(":").map(Number);
    const side = [3, 9].includes(Math.floor(code / 10)) ? "ink" : "paper";
    if (code === 0) style = PLAIN;
    else if (code in SWITCHES) style = { ...style, ...SWITCHES[code] };
    else if ([3, 4, 9, 10].includes(Math.floor(code / 10)) && code % 10 < 8) style = { ...style, [side]: NAMED[code % 10] };
    else if ([38, 48, 58].includes(code)) {
      const [mode, ...values] = details.length ? details : groups.splice(0, groups[0] === "5" ? 2 : 4).map(Number);
      if (code !== 58) style = { ...style, [side]: mode === 5 ? numbered(values[0]) : rgb(values.slice(-3)) };
    }
  }
  return style;
}

function numbered(number) {
  if (number < 16) return NAMED[number % 8];
  if (number >= 232) return rgb(Array(3).fill(8 + 10 * (number - 232)));
  return rgb([36, 6, 1].map((place) => [0, 95, 135, 175, 215, 255][Math.floor((number - 16) / place) % 6]));
}

const rgb = (values) => (values.length === 3 && values.every((it) => it <= 255) ? `rgb(${values})` : null);

function node({ words, style }) {
  const features = Object.keys(style).filter((name) => style[name]);
  if (!features.length) return new Text(words);
  const span = Object.assign(document.createElement("span"), { className: features.join(" "), textContent: words });
  for (const side of ["ink", "paper"]) if (style[side]) span.style.setProperty(`--${side}`, style[side]);
  return span;
}
