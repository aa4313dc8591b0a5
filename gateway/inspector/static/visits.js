// What the reader did on each page of the tab's history, so that Back returns to it. Nothing of it is stored.

const visits = new Map();
let current = {};

history.scrollRestoration = "manual";

/** Call it when the address has changed, before the old page is taken down. */
export function arrive() {
  current.scroll = scrollY;
  if (!history.state) history.replaceState({ visit: Math.random() }, "");
  if (!visits.has(history.state.visit)) visits.set(history.state.visit, {});
  current = visits.get(history.state.visit);
}

/** A page may keep anything in it. It has `scroll` if the reader has been here before. */
export function visit() {
  return current;
}
