// What this tab keeps for Back and reload: where each entry of its history was scrolled to, and what views put here.

const PREFIX = "attemptlog.";
let entry = null;
let owed = null;

export const recall = (name) => JSON.parse(sessionStorage.getItem(PREFIX + name));

export function remember(name, value) {
  try {
    sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // The storage is full. An older value would mislead.
    sessionStorage.removeItem(PREFIX + name);
  }
}

export function forgetAll() {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
}

function saveScroll() {
  if (entry && owed == null) remember(`scroll.${entry}`, scrollY);
}

// To be called before the new address is drawn.
export function enterHistoryEntry() {
  saveScroll();
  if (!history.state?.entry) history.replaceState({ entry: Math.random() }, "");
  entry = history.state.entry;
  owed = recall(`scroll.${entry}`);
}

// The browser would do this before the data has come, when the page is still too short.
export function restoreScroll() {
  if (owed != null) scrollTo(0, owed);
  owed = null;
}

history.scrollRestoration = "manual";
addEventListener("pagehide", saveScroll);
