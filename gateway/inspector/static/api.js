// Talks to the gateway, and makes links between pages. The token is sent in a header and nowhere else.

const TOKEN = "ctxmode.token";

export class Unauthorised extends Error {}

export const token = {
  get: () => localStorage.getItem(TOKEN),
  set: (value) => localStorage.setItem(TOKEN, value),
  forget: () => localStorage.removeItem(TOKEN),
};

export async function get(path, parameters = {}) {
  if (!/^[ -~]+$/.test(token.get() ?? "")) throw new Unauthorised();
  // Relative, so that it works under a reverse proxy's prefix.
  const response = await fetch(`admin/${path}${query(parameters)}`, {
    headers: { authorization: `Bearer ${token.get()}` },
  });
  if (response.status === 401) throw new Unauthorised();
  const body = await response.json().catch(() => null);
  if (!response.ok || body === null) throw new Error(body?.error?.message ?? `HTTP ${response.status}`);
  return body;
}

export function to(path, parameters = {}) {
  return `#/${path}${query(parameters)}`;
}

function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}
