// Talking to the service, and keeping its time. Addresses are relative, so the page works under a path prefix.

const TOKEN = "attemptlog.token";
const PATIENCE_MS = 15_000;
let clock = { server: Date.now(), browser: Date.now() };

export const token = {
  get: () => localStorage.getItem(TOKEN),
  set: (value) => localStorage.setItem(TOKEN, value),
  forget: () => localStorage.removeItem(TOKEN),
  isChangedBy: (storageEvent) => [TOKEN, null].includes(storageEvent.key),
};

export const serverNow = () => clock.server + Date.now() - clock.browser;

export class ApiError extends Error {
  // Status 0 is no answer at all.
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

export function sendCommands(commands) {
  const headers = { "Content-Type": "application/json" };
  return request("v1/commands", { method: "POST", headers, body: JSON.stringify(commands) });
}

async function request(address, options, signal) {
  const signals = [AbortSignal.timeout(PATIENCE_MS), signal].filter(Boolean);
  const headers = { ...options.headers, Authorization: `Bearer ${token.get()}` };
  const response = await fetch(address, { ...options, headers, signal: AbortSignal.any(signals) }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  signal?.throwIfAborted();
  if (!response || (response.ok && !answer)) throw new ApiError(0, "the service did not answer");
  if (!response.ok) throw new ApiError(response.status, cause(answer?.detail) ?? notOurs(response));
  return answer;
}

const notOurs = ({ status }) => `the service, or a proxy in front of it, answered with status ${status}`;

function cause(detail) {
  return Array.isArray(detail) ? detail.map(({ loc, msg }) => `${loc[1] ?? loc[0]}: ${msg}`).join("; ") : detail;
}
