// Shows the page that the fragment names, and the frame around it.

import { to, token, Unauthorised } from "./api.js";
import { h, put } from "./dom.js";
import { language, switchLanguage, t } from "./language.js";
import { overview } from "./pages/overview.js";
import { request } from "./pages/request.js";
import { session } from "./pages/session.js";
import { sessions } from "./pages/sessions.js";
import { why } from "./pages/why.js";
import { searchForm } from "./parts.js";

const PAGES = new Map(Object.entries({ overview, sessions, session, request, why }));
const LIVE = ["overview", "sessions", "session"];
const REFRESH_MS = 15000;
const THEME = "ctxmode.theme";
const [header, main, root] = [
  document.querySelector("header"),
  document.querySelector("main"),
  document.documentElement,
];
let [newest, shown] = [0, ""];

function place() {
  const [path, query] = location.hash.slice(2).split("?");
  const [name, id] = path.split("/");
  const parameters = Object.fromEntries(new URLSearchParams(query));
  return { name: PAGES.has(name) ? name : "overview", parameters: { ...parameters, id: encodeURIComponent(id ?? "") } };
}

async function show({ refreshing = false } = {}) {
  if (location.hash.startsWith("#token=")) {
    token.set(new URLSearchParams(location.hash.slice(1)).get("token"));
    history.replaceState(null, "", to("overview"));
  }
  const { name, parameters } = place();
  const turn = ++newest;
  main.ariaBusy = !refreshing;
  let page;
  try {
    page = await PAGES.get(name)(parameters);
  } catch (error) {
    if (refreshing && !(error instanceof Unauthorised)) return main.classList.add("stale");
    page = error instanceof Unauthorised ? signIn() : failure(error);
  }
  if (turn !== newest || (refreshing && inUse())) return;
  main.ariaBusy = false;
  main.classList.remove("stale");
  put(main, page);
  if (refreshing) return;
  frame(name);
  document.title = `${main.querySelector("h1").textContent} · ctxmode`;
  // A choice on a page, such as a policy or a period, keeps the reader's place on it.
  const where = [name, parameters.id, parameters.page].join();
  if (where !== shown) scrollTo(0, 0);
  shown = where;
  (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
  main.querySelector(".sought")?.scrollIntoView({ block: "center" });
}

function frame(name) {
  const current = { session: "sessions", request: "sessions" }[name] ?? name;
  const tab = (page) => h("a", { href: to(page), "aria-current": page === current ? "page" : null }, t(page));
  put(
    header,
    h("a.brand", { href: to("overview") }, h("img", { src: "inspector/static/icon.svg", alt: "" }), "ctxmode"),
    h("nav", ["overview", "sessions", "why"].map(tab)),
    name !== "why" && searchForm(t("why.ask"), "", (text) => (location.hash = to("why", { text }))),
    h(
      "div.settings",
      h("button.quiet", { onclick: switchLanguage }, language === "en" ? "中文" : "English"),
      h("button.quiet", { onclick: switchTheme }, t("theme")),
      token.get() && h("button.quiet", { onclick: () => (token.forget(), show()) }, t("sign_out")),
    ),
  );
}

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME, (root.dataset.theme = dark ? "light" : "dark"));
}

function signIn() {
  const input = h("input", { type: "password", required: true, "data-focus": "", "aria-label": t("token") });
  const onsubmit = (event) => {
    event.preventDefault();
    const [given, inLink] = input.value.trim().split("#token=");
    token.set(inLink ? decodeURIComponent(inLink) : given);
    show();
  };
  return h(
    "section.card.narrow",
    h("h1", t("token")),
    token.get() && h("p.bad", { role: "alert" }, t("token.wrong")),
    h("p", t("token.help"), " ", h("code", "ctxmode inspector")),
    h("form.search", { onsubmit }, input, h("button", t("open"))),
  );
}

function failure(error) {
  const again = h("button", { onclick: () => show() }, t("retry"));
  return h("section.card.narrow", h("h1", t("failed")), h("p", { role: "alert" }, error.message), again);
}

/** A page is not replaced under someone who is reading it closely. */
function inUse() {
  const focused = main.contains(document.activeElement) && document.activeElement !== main;
  return focused || !getSelection().isCollapsed || main.querySelector(".plot:hover") !== null;
}

addEventListener("hashchange", () => show());
addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") (main.querySelector("input") ?? header.querySelector("input")).focus();
  else if (event.key === "[" || event.key === "]")
    main.querySelector(`a[rel=${event.key === "[" ? "prev" : "next"}]`)?.click();
  else return;
  event.preventDefault();
});
setInterval(() => {
  const idle = !document.hidden && main.ariaBusy !== "true" && !inUse();
  if (idle && LIVE.includes(place().name)) show({ refreshing: true });
}, REFRESH_MS);

root.lang = language;
root.dataset.theme = localStorage.getItem(THEME) ?? "";
main.dataset.stale = t("stale");
show();
