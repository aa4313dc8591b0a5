// Talks to the gateway, and makes links between pages. The token is sent in a header and nowhere else.

const TOKEN = "ctxmode.token";
const PATIENCE_MS = 10000;

export class Unauthorised extends Error {}

/** `code` is the gateway's, or `no_answer`. */
export class Failure extends Error {
  constructor(code, message = "") {
    super(message);
    this.code = code;
  }
}

export const token = {
  get: () => localStorage.getItem(TOKEN),
  set: (value) => localStorage.setItem(TOKEN, value),
  forget: () => localStorage.removeItem(TOKEN),
  /** Hears of what other tabs do with it. */
  watch: (changed) => addEventListener("storage", ({ key }) => (key === TOKEN || key === null) && changed()),
};

export async function get(path, parameters = {}, { secret = token.get(), ...options } = {}) {
  if (!/^[ -~]+$/.test(secret ?? "")) throw new Unauthorised();
  const headers = { authorization: `Bearer ${secret}` };
  // Relative, so that it works under a reverse proxy's prefix.
  const asked = fetch(`admin/${path}${query(parameters)}`, { headers, ...options });
  const response = await asked.catch(() => Promise.reject(new Failure("no_answer")));
  if (response.status === 401) throw new Unauthorised();
  const body = await response.json().catch(() => null);
  if (body === null) throw new Failure("no_answer", `HTTP ${response.status}`);
  if (!response.ok) throw new Failure(body.error?.code, body.error?.message);
  return body;
}

/** Fails unless the gateway answers soon, and takes the token. */
export async function probe(path = "inspector/token", secret = undefined) {
  const giveUp = new AbortController();
  const timer = setTimeout(() => giveUp.abort(), PATIENCE_MS);
  return get(path, {}, { secret, signal: giveUp.signal }).finally(() => clearTimeout(timer));
}

export function to(path, parameters = {}) {
  return `#/${path}${query(parameters)}`;
}

function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}
