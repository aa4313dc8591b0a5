// One request: how it was routed and budgeted, what each layer gave, and its thread.

import { get, to } from "../api.js";
import { key } from "../chart.js";
import { h } from "../dom.js";
import { language, moment, named, number, t } from "../language.js";
import {
  badges,
  card,
  facts,
  inOrder,
  onDemand,
  owner,
  pager,
  passage,
  quote,
  requestName,
  searchForm,
  sessionName,
  sourcesOf,
  table,
  colourOf,
} from "../parts.js";
import { thread } from "./thread.js";

const MARKED = "ctxmode.marked";

export async function request({ id, at }) {
  const snapshot = await get(`inspector/requests/${id}`, { language });
  const link = (other) => other && to(`request/${other}`);
  const ask = (text) => (location.hash = to("why", { text, snapshot: snapshot.id }));
  const hasThread = snapshot.runs.length > 0;
  const layers = inOrder([...Object.keys(snapshot.layers), ...(snapshot.summary_change?.removed.length ? ["summary"] : [])]);
  return [
    h(
      "div.title",
      h(
        "h1",
        { "data-snapshot": snapshot.id },
        h("a", { href: to(`session/${snapshot.session}`) }, sessionName(snapshot)),
        " › ",
        requestName(snapshot),
        badges(snapshot),
      ),
      pager(link(snapshot.previous), link(snapshot.next), [t("previous"), t("next")]),
    ),
    h("p.soft", owner(snapshot), moment(snapshot.at), " · ", h("code", `ctxmode show ${snapshot.id} --json`)),
    hasThread && h("div.tools-row", searchForm(t("why.ask_request"), "", ask), comparisons(snapshot)),
    [snapshot.problem, ...snapshot.notes].filter(Boolean).map((note) => h("p.notice", note.slice(0, 2000))),
    snapshot.flags.includes("abandoned") && abandoned(snapshot),
    snapshot.replaced && replaced(snapshot),
    snapshot.system_change && systemChange(snapshot.system_change),
    snapshot.parts.question && exchange(snapshot),
    snapshot.rounds.length > 0 && rounds(snapshot),
    snapshot.policy && h("div.grid.three", route(snapshot), budget(snapshot), usage(snapshot)),
    hasThread && (await thread(snapshot, at === undefined ? null : Number(at))),
    layers.map((name) => layer(snapshot, name)),
    snapshot.parts.settings && [settings(snapshot), raw(snapshot)],
  ];
}

/** With the previous request, or with any other that the reader has marked. */
function comparisons({ id, previous }) {
  const link = (other, label) => h("a.button", { href: to(`compare/${id}`, { other }) }, t(label));
  const marked = localStorage.getItem(MARKED);
  const onclick = ({ target }) => {
    localStorage.setItem(MARKED, id);
    target.replaceWith(h("span.soft", { role: "status" }, t("compare.marked")));
  };
  return [
    previous && link(previous, "compare.with_previous"),
    marked && marked !== id && link(marked, "compare.with_marked"),
    h("button", { onclick }, t("compare.mark")),
  ];
}

function abandoned({ went_on_at: next }) {
  return h("p.notice", t("abandoned"), " ", next && h("a", { href: to(`request/${next}`) }, t("abandoned.went_on")));
}

function replaced({ id, parts, replaced: { request, position, was, now } }) {
  const instead = now ?? parts.reply;
  return h(
    "div.notice.change",
    h(
      "p",
      h("strong", t(now ? "replaced.edit" : "replaced.regeneration", position + 1)),
      h("a", { href: to(`request/${request}`) }, t("replaced.before")),
    ),
    passage(request, was, "del"),
    instead && passage(id, instead, "ins"),
  );
}

function exchange({ id, parts }) {
  const said = [
    [t("last_message"), passage(id, parts.question)],
    parts.reply && [t("reply"), passage(id, parts.reply)],
  ];
  return h("section.card.exchange", facts(said));
}

function rounds({ id, rounds }) {
  const rows = rounds.flatMap(({ calls, tokens_sent: sent }, n) =>
    calls.map(({ call, answer }) => [
      t("round_n", n + 1),
      h("div.text", { dir: "auto" }, call),
      passage(id, answer),
      h("span.soft", t("round_sent", sent)),
    ]),
  );
  return h("section.card.rounds", h("h2", t("rounds")), facts(rows));
}

function route(s) {
  return card(
    t("route"),
    facts([
      [t("policy"), h("strong", s.policy), s.switched_from && ` (${t("switched_from", s.switched_from)})`],
      [t("chosen_by"), s.route, s.matched.length > 0 && ` (${s.matched.join("; ")})`],
      [t("history"), `${named("held", s.history)}: ${s.history_rule}`],
      [t("model"), s.model.slice(0, 200)],
      s.follows && [t("follows"), h("a", { href: to(`request/${s.follows}`) }, s.follows)],
    ]),
  );
}

function budget(s) {
  const sources = sourcesOf([s]);
  const width = (name) => ({ width: `${(100 * s.sources[name]) / Math.max(s.budget / s.ratio, s.tokens_sent)}%` });
  return card(
    t("budget"),
    h(
      "p",
      h("strong", t("sent_of", s.tokens_sent, Math.floor(s.budget / s.ratio))),
      " ",
      h("span.soft", s.budget_reason),
    ),
    h(
      "div.strip",
      sources.map((name) => h("i", { class: colourOf(name), style: width(name) })),
    ),
    h(
      "div.keys",
      sources.map((name) => key({ label: `${named("source", name)} ${number(s.sources[name])}`, tone: colourOf(name) })),
    ),
    s.ratio !== 1 && h("p.soft.small", t("ratio", s.ratio, s.budget)),
  );
}

function usage(s) {
  const reported = ["prompt", "cached", "completion"].filter((name) => s[`${name}_tokens`] != null);
  return card(
    t("usage_and_time"),
    facts([
      [t("received"), t("received_of", s.tokens_received, s.tokens_history)],
      [t("reported"), reported.map((name) => t(`usage.${name}`, s[`${name}_tokens`])).join(" · ") || t("not_reported")],
      [t("gateway"), `${number(s.gateway_ms)} ms`],
      [
        t("upstream"),
        `${number(s.upstream_ms)} ms`,
        s.stream && s.first_token_ms != null && ` · ${t("first_after", s.first_token_ms)}`,
      ],
      s.finish_reason && [t("finish"), s.finish_reason],
    ]),
  );
}

function systemChange({ was, now }) {
  const lines = [h("del.text", was || t("none")), h("ins.text", now || t("none"))];
  return h("div.notice.change", h("strong", t("system_changed")), lines);
}

function layer(snapshot, name) {
  const { items = [], steps = [], tokens = 0, allowed, note, scored } = snapshot.layers[name] ?? {};
  const change = name === "summary" ? snapshot.summary_change : null;
  const isNew = (item) => change?.added.includes(item.sent?.part);
  const origin = ({ position, origin }) =>
    position == null
      ? quote(origin)
      : h("a", { href: to(`request/${snapshot.id}`, { at: position }) }, t("message_n", position + 1));
  const text = (item) =>
    item.sent ? passage(snapshot.id, item.sent, isNew(item) ? "ins" : "div") : h("span.soft", t("offered_not_sent"));
  const row = (item) => [origin(item), text(item), ...(scored ? [item.score.toFixed(2)] : []), number(item.tokens)];
  const rows = [
    ...items.filter(isNew).map(row),
    ...(change?.removed ?? []).map((gone) => [h("span.soft", t("removed")), passage(change.request, gone, "del"), ""]),
    ...items.filter((item) => !isNew(item)).map(row),
    ...steps.map((position) => [origin({ position }), h("span.soft", t("kept_step")), ...(scored ? [""] : []), ""]),
  ];
  const changed =
    change &&
    (change.added.length + change.removed.length
      ? t("changed", change.added.length, change.removed.length)
      : t("unchanged"));
  const about = [allowed == null ? t("tokens_n", tokens) : t("sent_of", tokens, allowed), note, changed];
  return h(
    "section.card.layer",
    h(
      "div.title",
      h("h2", key({ label: named("source", name), tone: colourOf(name) })),
      h("span.soft", about.filter(Boolean).join(" · ")),
    ),
    rows.length > 0 && table([t("from"), t("text"), ...(scored ? [`#${t("score")}`] : []), `#${t("tokens")}`], rows),
  );
}

function settings({ id, parts }) {
  const shown = [[t("sent"), passage(id, parts.settings)]];
  if (parts.settings_received) shown.unshift([t("received"), passage(id, parts.settings_received)]);
  if (parts.tools) shown.push([named("source", "tools"), passage(id, parts.tools)]);
  return card(t("settings"), facts(shown));
}

function raw({ id, has_raw_error: failed, round_bodies: later }) {
  const body = (kind) => onDemand(id, `raw.${kind}`, t(`raw.${kind}`));
  return card(
    t("raw"),
    body("received"),
    body("sent"),
    later.map((part, n) => onDemand(id, part, t("raw.round", n + 1))),
    failed && body("error"),
  );
}
