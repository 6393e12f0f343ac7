// What this tab keeps for Back and reload: the scroll position and focused link of each entry, and what views put here.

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

function savePlace() {
  const href = document.activeElement?.closest("main a")?.getAttribute("href");
  if (entry && owed == null) remember(`place.${entry}`, { top: scrollY, href });
}

// To be called before the new address is drawn.
export function enterHistoryEntry() {
  savePlace();
  if (!history.state?.entry) history.replaceState({ entry: Math.random() }, "");
  entry = history.state.entry;
  owed = recall(`place.${entry}`);
}

// The browser would do this before the data has come, when the page is still too short.
export function restorePlace() {
  if (owed != null) scrollTo(0, owed.top);
  // Unless the user has begun to type meanwhile.
  if (owed?.href && !document.activeElement.matches("input, select")) {
    document.querySelector(`main a[href="${CSS.escape(owed.href)}"]`)?.focus({ preventScroll: true });
  }
  owed = null;
}

history.scrollRestoration = "manual";
addEventListener("pagehide", savePlace);
