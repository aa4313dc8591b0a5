// Pieces that several pages share.

import { get, to } from "./api.js";
import { h, put } from "./dom.js";
import { named, t } from "./language.js";

/** These have a colour of their own in charts.css, and stand in this order. Any other layer gets one by its name. */
const STYLED =
  `system tools recall_tool collections instructions pins profile recent_chats transcript summary actions tool_results
  working_state window retrieval past_chats knowledge reminder`.split(/\s+/);
const SPARE_TONES = 8;

/** Each of the names once. Layers that have no place of their own come just before the window. */
export function inOrder(names) {
  const place = (name) => (STYLED.includes(name) ? STYLED.indexOf(name) : STYLED.indexOf("window") - 0.5);
  return [...new Set(names)].sort((a, b) => place(a) - place(b) || a.localeCompare(b));
}

/** The class that gives a source its colour, which is the same on every page. */
export function colourOf(name) {
  if (STYLED.includes(name)) return name;
  return `spare${[...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0) % SPARE_TONES}`;
}

/** The sources that any of these requests has. */
export function sourcesOf(requests) {
  return inOrder(requests.flatMap((one) => Object.keys(one.sources)));
}

const QUIET = ["window_unknown", "summary_behind", "cache_"];
const ROUTINE =
  "cut switched branched trimmed reworded afresh side_request recalled summary_changed abandoned".split(" ");

export function card(title, ...content) {
  return h("section.card", title && h("h2", title), content);
}

/** A head that starts with `#` is of a column of numbers. A row's first link is where a click on the row leads. */
export function table(heads, rows) {
  const kind = (n) => (heads[n].startsWith("#") ? ".number" : "");
  const onclick = (event) => {
    if (!event.target.closest("a, button, .text") && getSelection().isCollapsed)
      event.currentTarget.querySelector("a")?.click();
  };
  const head = h(
    "tr",
    heads.map((text, n) => h(`th${kind(n)}`, { scope: "col" }, text.replace(/^#/, ""))),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      { onclick },
      cells.map((cell, n) => h(`td${kind(n)}`, cell)),
    ),
  );
  return h("div.scrolls", h("table", h("thead", head), h("tbody", body)));
}

export function facts(pairs) {
  return h(
    "dl",
    pairs.filter(Boolean).map(([name, ...value]) => [h("dt", name), h("dd", value)]),
  );
}

export function tile(label, value, detail, tone = "") {
  return h("div.tile", h("span.soft", label), h("strong", { class: tone }, value), h("span.soft", detail));
}

export function searchForm(label, value, submit, attributes = {}) {
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, value, ...attributes });
  const onsubmit = (event) => {
    event.preventDefault();
    submit(input.value.trim());
  };
  return h("form.search", { role: "search", onsubmit }, input);
}

/** Each of `options` is a label, a link, and whether it is the one in force. */
export function choices(options) {
  return h(
    "nav.choices",
    options.map(([label, href, chosen]) => h("a", { href, "aria-current": chosen }, label)),
  );
}

export function pager(previous, next, labels = [t("newer"), t("older")]) {
  const step = (href, rel, label) => h("a.button", href ? { href, rel } : { "aria-disabled": true }, label);
  return (
    (previous || next) && h("nav.pager", step(previous, "prev", `← ${labels[0]}`), step(next, "next", `${labels[1]} →`))
  );
}

export function events(request) {
  return request.flags.filter((flag) => !QUIET.some((start) => flag.startsWith(start)));
}

/** A client that cancels has got what it asked for. */
export function hasFailed({ outcome }) {
  return outcome !== "ok" && outcome !== "cancelled";
}

export function badges(request) {
  const tone = hasFailed(request) ? "failed" : "cancelled";
  const status = request.status > 200 ? ` ${request.status}` : "";
  return [
    request.outcome !== "ok" && h(`span.badge.${tone}`, named("outcome", request.outcome) + status),
    events(request).map((flag) => h(`span.badge.${ROUTINE.includes(flag) ? flag : "warning"}`, named("flag", flag))),
  ];
}

export function sessionName(row) {
  return (row.session_id || `${t("no_id")} ${row.title || ""}`.trim()) + (row.agent_id ? ` / ${row.agent_id}` : "");
}

/** The user leads to all of their sessions. */
export function owner({ user_id: user, tenant }) {
  return [
    user && [`${t("user")} `, h("a", { href: to("sessions", { user }) }, user), " · "],
    tenant && `${t("tenant")} ${tenant} · `,
  ].filter(Boolean);
}

/** What went wrong with a call of the gateway, in the reader's language where it is one of the usual things. */
export function problem({ code, message }) {
  return ["not_found", "no_answer", "store_unavailable"].includes(code) ? t(`error.${code}`) : message || t("failed");
}

// `why` goes by a request's number where a turn has several.
export function requestName({ turn, number }) {
  return t("turn_n", turn) + (number === turn ? "" : ` · ${t("request_n", number)}`);
}

export function quote(text) {
  return h("span.quote", { dir: "auto", title: text }, text || "–");
}

/** A complete reply without text is a call of a tool. */
export function answer(request) {
  return request.answer === "" ? h("span.quote.soft", t("no_text")) : quote(request.answer);
}

/** A stored text, with a button for the rest of it if the gateway has sent only the start. */
export function passage(snapshot, piece, element = "div") {
  const text = h(`${element}.text`, { dir: "auto" }, piece.text);
  const more = h("button.link");
  const label = () => (piece.left ? put(more, t("show_more", piece.left)) : more.remove());
  more.onclick = async () => {
    more.disabled = true;
    try {
      piece = await get(`inspector/requests/${snapshot}/text`, { part: piece.part, offset: piece.next });
      text.append(piece.text);
      text.classList.add("long");
      text.tabIndex = 0;
      label();
    } catch (error) {
      put(more, problem(error));
    }
    more.disabled = false;
  };
  return h("div", text, label());
}

/** A text that is fetched only when it is asked for. */
export function onDemand(snapshot, part, label) {
  const [summary, details] = [h("summary", label), h("details")];
  const load = async () => {
    const shown = await get(`inspector/requests/${snapshot}/text`, { part }).then(
      (piece) => passage(snapshot, piece, "pre"),
      (error) => h("p.bad", problem(error)),
    );
    put(details, summary, shown);
  };
  details.addEventListener("toggle", () => details.open && !details.querySelector("pre") && load());
  return put(details, summary);
}

/** Prose and code by turns. */
export function sentence(pieces) {
  return pieces.map((piece, n) => (n % 2 ? h("code", piece) : piece));
}
