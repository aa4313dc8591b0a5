// One session: what each request was made of, against what the client sent.

import { get, to } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { moment, named, number, t } from "../language.js";
import {
  answer,
  badges,
  card,
  choices,
  events,
  hasFailed,
  owner,
  pager,
  quote,
  requestName,
  searchForm,
  sessionName,
  sourcesOf,
  colourOf,
  table,
} from "../parts.js";

const ROWS = 50;
const MARKS = { cut: "▼", summary_changed: "■", switched: "◆", branched: "●", abandoned: "○", repeated: "?" };

export async function session({ id, before, scale, only, page = 0 }) {
  const { session: about, requests, more } = await get(`inspector/sessions/${id}`, { before });
  const link = (changes) => to(`session/${id}`, { before, scale, only, ...changes });
  const listed = requests.filter((one) => !only || one.outcome !== "ok" || events(one).length).reverse();
  const start = page * ROWS;
  const earlier = more && link({ before: requests[0].seq });
  const ask = (text) => (location.hash = to("why", { text, session: about.key }));
  return [
    h("div.title", h("h1", sessionName(about)), searchForm(t("why.ask_session"), "", ask)),
    h("p.soft", owner(about), t("session.size", about.requests, about.messages), " · ", moment(about.created_at)),
    !about.session_id && h("p.notice", t("session.no_id")),
    requests.length > 0 &&
      card(
        null,
        h(
          "div.title",
          h("h2", t("by_source")),
          pager(earlier, before && link({ before: null }), [t("older"), t("newest")]),
          choices([
            [t("scale.all"), link({ scale: null }), !scale],
            [t("scale.sent"), link({ scale: "sent" }), Boolean(scale)],
          ]),
        ),
        tokenChart(requests, Boolean(scale)),
      ),
    card(
      null,
      h(
        "div.title",
        h("h2", t("request_list")),
        choices([
          [t("all"), link({ only: null }), !only],
          [t("with_events"), link({ only: "events" }), Boolean(only)],
        ]),
      ),
      requestTable(listed.slice(start, start + ROWS)),
    ),
    pager(
      start > 0 && link({ page: page - 1 }),
      start + ROWS < listed.length ? link({ page: Number(page) + 1 }) : earlier,
    ),
  ];
}

function tokenChart(requests, fitted) {
  const line = (label, tone, name) => ({ label, tone, values: requests.map((one) => one[name] || null) });
  const where = (holds) => [...requests.keys()].filter((n) => holds(requests[n]));
  const most = (name) => Math.max(...requests.map((one) => one[name]));
  const marks = Object.entries(MARKS).map(([flag, symbol]) => ({
    label: named("flag", flag),
    tone: flag,
    symbol,
    at: where((one) => one.flags.includes(flag)),
  }));
  marks.push({ label: t("failed_request"), tone: "failed", symbol: "✕", at: where(hasFailed) });
  return chart({
    title: t("by_source"),
    tall: true,
    count: requests.length,
    ceiling: fitted ? most("tokens_sent") : undefined,
    bars: sourcesOf(requests).map((name) => ({
      label: named("source", name),
      tone: colourOf(name),
      values: requests.map((one) => one.sources[name] ?? null),
    })),
    lines: [
      line(t("client_sent"), "received", "tokens_received"),
      requests.some((one) => one.tokens_history > one.tokens_received) &&
        line(t("history"), "history", "tokens_history"),
      // A budget that is far off would flatten all the rest.
      most("budget_counted") < 2 * most("tokens_history") && line(t("budget"), "budget", "budget_counted"),
    ].filter(Boolean),
    marks: marks.filter((mark) => mark.at.length),
    label: (n) => [requestName(requests[n]), requests[n].policy].filter(Boolean).join(" · "),
    link: (n) => to(`request/${requests[n].id}`),
  });
}

function requestTable(requests) {
  const rows = requests.map((one) => [
    [h("a", { href: to(`request/${one.id}`) }, requestName(one)), " ", badges(one)],
    quote(one.question),
    answer(one),
    one.policy,
    number(one.tokens_received),
    number(one.tokens_sent),
    h("span.soft", moment(one.at)),
  ]);
  const heads = [t("request"), t("last_message"), t("reply"), t("policy"), `#${t("received")}`, `#${t("sent")}`];
  return table([...heads, `#${t("time")}`], rows);
}
