// Talking to the service, and keeping its time. Addresses are relative, so the page works under a path prefix.

const TOKEN = "attemptlog.token";
const PATIENCE_MS = 15_000;
const TOO_LARGE = [413, 414, 431];
let clock = { server: Date.now(), browser: Date.now() };

export const token = {
  get: () => localStorage.getItem(TOKEN),
  set: (value) => localStorage.setItem(TOKEN, value),
  forget: () => localStorage.removeItem(TOKEN),
  isChangedBy: (storageEvent) => [TOKEN, null].includes(storageEvent.key),
};

export const serverNow = () => clock.server + Date.now() - clock.browser;

export class ApiError extends Error {
  // Status 0 is no answer from the service, though a proxy may have answered in its place.
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get passing() {
    return this.status === 0 || this.status >= 500;
  }
}

export function query(params) {
  const pairs = Object.entries(params).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
}

// Once `signal` has fired this throws, so the caller never applies an answer that is no longer wanted.
export async function get(path, params = {}, signal) {
  const answer = await request(`${path}?${query(params)}`, {}, signal);
  if (answer.now) clock = { server: Date.parse(answer.now), browser: Date.now() };
  return answer;
}

export async function sendCommands(commands) {
  const headers = { "Content-Type": "application/json" };
  const decisions = await request("v1/commands", { method: "POST", headers, body: JSON.stringify(commands) });
  if (decisions.length !== commands.length) throw notOurs(200);
  return decisions;
}

async function request(address, options, signal) {
  const signals = [AbortSignal.timeout(PATIENCE_MS), signal].filter(Boolean);
  const headers = { ...options.headers, Authorization: `Bearer ${token.get()}` };
  const response = await fetch(address, { ...options, headers, signal: AbortSignal.any(signals) }).catch(() => null);
  const text = await response?.text().catch(() => null);
  signal?.throwIfAborted();
  if (text == null) throw new ApiError(0, "the service did not answer");
  const answer = parsed(text);
  if (!response.ok || !answer) throw refusalIn(response.status, text);
  return answer;
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

// The service always gives a `detail`. A proxy's 401 or 404 says nothing of our token or of a task.
export function refusalIn(status, text) {
  const detail = cause(parsed(text)?.detail);
  if (detail && typeof detail === "string") return new ApiError(status, detail);
  return TOO_LARGE.includes(status) ? new ApiError(status, "a proxy refused the request as too large") : notOurs(status);
}

function notOurs(status) {
  const advice = [200, 401, 403].includes(status) ? ". If the proxy wants you to sign in, reload the page" : "";
  return new ApiError(0, `the service, or a proxy in front of it, answered with status ${status}${advice}`);
}

function cause(detail) {
  return Array.isArray(detail) ? detail.map(({ loc, msg }) => `${loc[1] ?? loc[0]}: ${msg}`).join("; ") : detail;
}
