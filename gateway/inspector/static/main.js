// Shows the page that the fragment names, and the frame around it, and keeps both true.

import { signIn, takeToken } from "./access.js";
import { get, probe, to, token, Unauthorised } from "./api.js";
import { h, put } from "./dom.js";
import { language, moment, switchLanguage, t } from "./language.js";
import { compare } from "./pages/compare.js";
import { memories } from "./pages/memories.js";
import { overview } from "./pages/overview.js";
import { request } from "./pages/request.js";
import { requests } from "./pages/requests.js";
import { session } from "./pages/session.js";
import { sessions } from "./pages/sessions.js";
import { why } from "./pages/why.js";
import { problem, searchForm } from "./parts.js";
import { arrive, inUse, keepingPlace, visit } from "./visits.js";

const PAGES = new Map(Object.entries({ overview, sessions, session, memories, requests, request, compare, why }));
const LIVE = ["overview", "sessions", "session", "requests"];
const REFRESH_MS = 15000;
const SLOW_MS = 5000;
const PERIODIC = ["overview", "requests"];
const PERIOD = "ctxmode.period";
const THEME = "ctxmode.theme";
const SNAPSHOT_ID = /^(?:x-context-snapshot:\s*)?([0-9a-f]{16})$/i;
const [header, main, root] = [
  document.querySelector("header"),
  document.querySelector("main"),
  document.documentElement,
];
const [age, stale] = [h("time.soft.small"), h("p.notice.stale", { role: "status", hidden: true })];
let [newest, shown, refreshing] = [0, "", null];
/** Whether the page is to be asked for again, once the gateway answers. */
let isOwed = false;

function place() {
  const [path, query] = location.hash.slice(2).split("?");
  const [name, id] = path.split("/");
  const parameters = Object.fromEntries(new URLSearchParams(query));
  return { name: PAGES.has(name) ? name : "overview", parameters: { ...parameters, id: encodeURIComponent(id ?? "") } };
}

/** A snapshot's id in either search box opens its request. */
async function redirect() {
  const { q, text } = place().parameters;
  const id = (q ?? text ?? "").match(SNAPSHOT_ID)?.[1].toLowerCase();
  const asked = location.hash;
  if (id && (await get(`inspector/snapshots/${id}`).catch(() => null)) && asked === location.hash) {
    history.replaceState(history.state, "", to(`request/${id}`));
  }
}

async function show() {
  const turn = ++newest;
  [main.ariaBusy, isOwed] = [true, false];
  const slow = setTimeout(() => turn === newest && warn(t("waiting")), SLOW_MS);
  let [page, isGood, hasData, mayPass] = [null, true, false, false];
  try {
    isGood = await takeToken();
    await redirect();
    const wrongLink = !isGood && h("p.notice", { role: "alert" }, t("token.wrong_link"));
    page = [wrongLink, await PAGES.get(place().name)(place().parameters, show)];
    hasData = true;
  } catch (error) {
    page = error instanceof Unauthorised ? signIn(!isGood, show) : failure(error);
    mayPass = ["no_answer", "store_unavailable"].includes(error.code);
  }
  clearTimeout(slow);
  if (turn !== newest) return;
  const { name, parameters } = place();
  [main.ariaBusy, isOwed] = [false, mayPass];
  if (PERIODIC.includes(name)) sessionStorage.setItem(PERIOD, parameters.since ?? "");
  replace(page, hasData);
  frame(name);
  document.title = `${main.querySelector("h1").textContent} · ctxmode`;
  (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
  // A choice on a page, such as a policy or a period, keeps the reader's place on it.
  const where = [name, parameters.id, parameters.page, parameters.before].join();
  if (visit().scroll !== undefined) scrollTo(0, visit().scroll);
  else if (main.querySelector(".sought")) main.querySelector(".sought").scrollIntoView({ block: "center" });
  else if (where !== shown) scrollTo(0, 0);
  shown = where;
}

/** Every page learns of a gateway that hangs and of a session that is gone. The lists also get new data. */
async function refresh() {
  const [turn, { name, parameters }] = [newest, place()];
  const sources = [...main.querySelectorAll("[data-snapshot]")].map((one) => one.dataset.snapshot);
  try {
    await Promise.all([probe(), ...sources.map((id) => probe(`inspector/snapshots/${id}`))]);
    const page = LIVE.includes(name) && (await PAGES.get(name)(parameters));
    if (turn !== newest) return;
    stale.hidden = true;
    if (page && !inUse(main)) keepingPlace(main, () => replace(page, true));
  } catch (error) {
    if (turn !== newest) return;
    if (error instanceof Unauthorised || error.code === "not_found") await show();
    else warn(t("stale"));
  }
}

/** For a page that failed or is still awaited. A request to a gateway that has since restarted may never end. */
async function recover() {
  const turn = newest;
  const isDown = await probe().then(
    () => false,
    (error) => !(error instanceof Unauthorised),
  );
  if (turn !== newest) return;
  if (isDown) isOwed ||= main.ariaBusy === "true";
  else if (isOwed) await show();
}

function warn(text) {
  put(stale, text).hidden = false;
}

function replace(page, hasData) {
  put(main, page);
  put(age, hasData && t("data_from", moment(Date.now() / 1000)));
  age.dateTime = hasData ? new Date().toISOString() : "";
  stale.hidden = true;
}

function frame(name) {
  const current = { session: "sessions", memories: "sessions", request: "requests", compare: "requests" }[name] ?? name;
  const link = (page) => to(page, PERIODIC.includes(page) ? { since: sessionStorage.getItem(PERIOD) } : {});
  const tab = (page) =>
    h("a", { href: link(page), "aria-current": page === current ? "page" : null }, t(`tab.${page}`));
  put(
    header,
    h("a.brand", { href: link("overview") }, h("img", { src: "inspector/static/icon.svg", alt: "" }), "ctxmode"),
    h("nav", ["overview", "sessions", "requests", "why"].map(tab)),
    name !== "why" && searchForm(t("why.ask"), "", (text) => (location.hash = to("why", { text }))),
    h(
      "div.settings",
      age,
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

function failure(error) {
  const again = h("button", { onclick: show }, t("retry"));
  return h("section.card.narrow", h("h1", t("failed")), h("p", { role: "alert" }, problem(error)), again);
}

async function tick() {
  if (document.hidden) return;
  if (isOwed || main.ariaBusy === "true") return recover();
  if (!age.dateTime) return;
  // A refresh that has taken all the time until the next is as good as no answer, and is not waited for again.
  if (refreshing?.turn === newest) {
    refreshing = null;
    return warn(t("stale"));
  }
  const ours = (refreshing = { turn: newest });
  await refresh();
  if (refreshing === ours) refreshing = null;
}

addEventListener("hashchange", () => (arrive(), show()));
addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") (main.querySelector("input") ?? header.querySelector("input")).focus();
  else if (event.key === "[" || event.key === "]")
    main.querySelector(`a[rel=${event.key === "[" ? "prev" : "next"}]`)?.click();
  else return;
  event.preventDefault();
});
document.addEventListener("visibilitychange", tick);
setInterval(tick, REFRESH_MS);
token.watch(show);

root.lang = language;
root.dataset.theme = localStorage.getItem(THEME) ?? "";
header.after(stale);
arrive();
show();
