// What the reader did on each page of the tab's history, so that Back and a refresh keep it. None of it is stored.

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

/** A page is not replaced under someone who is typing in it, copying from it, or choosing a request in its chart. */
export function inUse(main) {
  const typed = [...main.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
  return typed || main.querySelector("input:focus, .linked:focus-visible") !== null || !getSelection().isCollapsed;
}

/** After `replace`, tables are scrolled as they were, and the focus is on what does the same thing, or on nothing. */
export function keepingPlace(main, replace) {
  const tables = () => [...main.querySelectorAll(".scrolls")];
  const scrolls = tables().map((table) => [table.scrollLeft, table.scrollTop]);
  const focused = document.activeElement;
  const alike = () => [...main.querySelectorAll(focused.localName)].filter((one) => purpose(one) === purpose(focused));
  const n = alike().indexOf(focused);
  replace();
  tables().forEach((table, at) => scrolls[at] && table.scrollTo(...scrolls[at]));
  if (n >= 0) (alike()[n] ?? alike()[0] ?? main).focus({ preventScroll: true });
}

function purpose(control) {
  return control.rel || control.href || control.ariaLabel || control.className;
}
