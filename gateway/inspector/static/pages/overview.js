// The net total, the figures by policy, tenant and day, and for one policy over time.

import { get, to } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { compact, day, dollars, minute, named, number, percent, t } from "../language.js";
import { card, choices, colourOf, sentence, sourcesOf, table, tile } from "../parts.js";
import { narrowing, periods, TROUBLES } from "./requests.js";

const RANKS = ["p50", "p95", "p99"];
const MOST_ROWS = 31;

export async function overview({ since = "24h", policy, tenant, day: date }) {
  const which = { since, tenant, day: date };
  const report = await get("stats", { ...which, by: "tenant,day" });
  const here = (changes) => to("overview", { ...which, policy, ...changes });
  const title = h(
    "div.title",
    h("h1", t("overview")),
    periods(date ? null : since, here),
  );
  const narrowed = [
    narrowing(which, here),
    tenant && report.without_tenant > 0 && h("p.notice", t("without_tenant", report.without_tenant)),
  ];
  const besides = [report.unrecorded, sum(Object.values(report.relayed))];
  const unrouted = besides.some(Boolean) && h("p.soft", t("unrouted", ...besides));
  if (!report.policies.length) {
    const address = new URL("v1", location.href).href;
    const empty = card(null, h("p.empty", t("overview.empty"), " ", h("code", address)));
    return [title, narrowed, report.refused > 0 && troubles(report, which), empty, unrouted];
  }
  const chosen = report.policies.find((figures) => figures.policy === policy) ?? report.policies[0];
  const link = (figures) => here({ policy: figures.policy });
  return [
    title,
    narrowed,
    totals(report.total),
    report.policies.flatMap((figures) => figures.findings.map((found) => finding(figures.policy, found))),
    troubles(report, which),
    card(null, comparison(report.policies, link, which)),
    groups("tenant", report.tenants, here),
    groups("day", report.days.reverse(), here),
    h(
      "div.title",
      h("h2", t("over_time")),
      choices(report.policies.map((one) => [one.policy, link(one), one === chosen])),
    ),
    tiles(chosen),
    h("div.grid", charts(report, chosen), chosen.first_token_ms.length > 0 && card(t("first_token"), latency(chosen))),
    unrouted,
    h("p.soft.small", t("assumptions")),
  ];
}

function totals(total) {
  const { money, estimated_usage: usage, estimated_cache: cache } = total;
  const ended = t("endings", total.answered, total.failed, total.cancelled, total.retried);
  const unreported = money ? [usage && t("estimated_usage", usage), cache && t("estimated_cache", cache)] : [];
  return h(
    "div.tiles",
    moneyTile(t(money?.saved < 0 ? "net_lost" : "net_saved"), total, unreported),
    tile(t("requests"), number(total.requests), ended),
  );
}

function moneyTile(label, figures, besides = []) {
  const { money, unpriced_calls: calls, unpriced_models: unpriced, estimated_prices: priced } = figures;
  const notes = [
    money && t("costs", dollars(money.untouched), dollars(money.sent), dollars(money.summariser)),
    unpriced.length > 0 && t("unpriced", unpriced.slice(0, 3).join(", "), calls),
    ...Object.entries(priced)
      .slice(0, 3)
      .map(([model, standIn]) => t("priced_as", model, standIn)),
    ...besides,
  ];
  return tile(label, dollars(money && Math.abs(money.saved)), notes.filter(Boolean).join(" "), toneOf(money));
}

/** A row for each tenant or day, which leads to the overview of that one alone. */
function groups(name, found, here) {
  const rows = found.slice(0, MOST_ROWS).map(({ [name]: value, money, ...group }) => [
    value ? h("a.name", { href: here({ [name]: value }) }, value) : t("none"),
    h("span", { class: toneOf(money) }, dollars(money?.saved)),
    ...["untouched", "sent", "summariser"].map((side) => dollars(money?.[side])),
    ...["requests", "failed", "unpriced_calls"].map((count) => number(group[count])),
  ]);
  const heads = ["saved", "untouched", "sent", "own_calls", "requests", "failures", "unpriced_calls"];
  const rest = t("more_groups", found.length - MOST_ROWS, name).split("`");
  return (
    found.length > 1 &&
    card(
      t(`by_${name}`),
      table([t(name), ...heads.map((head) => `#${t(head)}`)], rows),
      found.length > MOST_ROWS && h("p.soft.small", sentence(rest)),
    )
  );
}

function finding(policy, { kind, rate, limit, requests, tokens }) {
  const words = t(`finding.${kind}`, percent(rate), limit, requests, tokens);
  return h("p.notice", h("strong", policy), sentence(words.split("`")));
}

function troubles({ policies, refused }, which) {
  const count = (only) => {
    if (only === "refused") return refused;
    const pick = (one) => (only === "failed" ? one.failed : (one.outcomes[only] ?? one.flags[only]));
    return sum(policies.map((one) => pick(one) ?? 0));
  };
  const chip = (only, n = count(only)) =>
    h(
      "a.button",
      { href: to("requests", { ...which, only }), class: n ? "some" : null },
      named("only", only),
      " ",
      h("b", number(n)),
    );
  return h(
    "nav.troubles",
    TROUBLES.map((only) => chip(only)),
  );
}

function comparison(policies, link, which) {
  const listed = ({ policy }, only, text) => h("a", { href: to("requests", { ...which, policy, only }) }, text);
  const heads = [
    "requests",
    "failures",
    "p50",
    "p95",
    "p99",
    "of_history",
    "cache_hits",
    "saved",
    "repeated",
    "cuts",
    "switches",
  ];
  const rows = policies.map((figures) => [
    h("a.name", { href: link(figures) }, figures.policy),
    listed(figures, "all", number(figures.requests)),
    listed(figures, "failed", number(figures.failed)),
    ...RANKS.map((rank) => number(figures.context_tokens?.[rank])),
    percent(figures.tokens_history ? figures.tokens_sent / figures.tokens_history : null),
    percent(figures.cache.hit_rate),
    h("span", { class: toneOf(figures.money) }, dollars(figures.money?.saved)),
    listed(figures, "repeated", percent(figures.repeated_rate)),
    listed(figures, "cut", number(figures.cuts)),
    listed(figures, "switched", number(figures.switches)),
  ]);
  return table([t("policy"), ...heads.map((head) => `#${t(head)}`)], rows);
}

function tiles(figures) {
  const { money, usage, cache, summary } = figures;
  return h(
    "div.tiles",
    moneyTile(t(money?.saved < 0 ? "lost_by" : "saved_by", figures.policy), figures),
    tile(
      t("cache_hits"),
      percent(cache.hit_rate),
      cache.requests ? t("reported_in", cache.requests) : t("not_reported"),
    ),
    tile(
      t("usage_ratio"),
      usage.requests ? `×${usage.ratio.toFixed(2)}` : "–",
      usage.requests ? t("usage_detail", compact(usage.reported), compact(usage.estimated)) : t("not_reported"),
    ),
    tile(t("summary_length"), number(summary.tokens?.p50), [
      t("median"),
      summary.calls + summary.fallbacks > 0 && t("summariser", summary.calls, summary.failures, summary.fallbacks),
    ]),
  );
}

function charts({ from, to: until, step }, figures) {
  const count = Math.floor((until - from) / step) + 1;
  const byTime = new Map(figures.series.map((point) => [point.at, point]));
  const points = Array.from({ length: count }, (_, n) => byTime.get(from + n * step));
  const series = (label, tone, pick) => ({
    label,
    tone,
    values: points.map((point) => (point && pick(point)) ?? null),
  });
  const label = (n) => (step % 86400 ? minute : day)(from + n * step);
  const drawn = (name, options) => {
    const shown = [...(options.bars ?? []), ...(options.lines ?? [])];
    const hasData = shown.some(({ values }) => values.some(Boolean));
    return hasData && card(t(name), chart({ title: t(name), count, label, ...options }));
  };
  const sources = sourcesOf([figures]);
  const bands = figures.first_token_ms.filter((band) => band.streamed === figures.first_token_ms[0].streamed);
  const timeIn = (point, band) =>
    point.first_token_ms.find((one) => one.input === band.input && one.streamed === band.streamed);
  return [
    drawn("requests", {
      bars: [
        series(t("answered"), "window", (p) => p.answered),
        series(t("cancelled_or_retried"), "tone1", (p) => p.cancelled + p.retried),
        series(t("failures"), "failed", (p) => p.failed),
      ],
    }),
    drawn("context_tokens", {
      lines: RANKS.map((rank, n) => series(rank, `tone${n}`, (p) => p.context_tokens?.[rank])),
    }),
    drawn("mean_by_source", {
      bars: sources.map((name) => series(named("source", name), colourOf(name), (p) => p.sources[name])),
    }),
    drawn("saved", { format: dollars, bars: [series(t("saved"), "retrieval", (p) => p.money?.saved)] }),
    drawn("cache_hits", { format: percent, lines: [series(t("cache_hits"), "tone0", (p) => p.cache.hit_rate)] }),
    drawn("usage_ratio", { format: number, lines: [series(t("usage_ratio"), "tone0", (p) => p.usage.ratio)] }),
    drawn("repeated", { format: percent, bars: [series(t("repeated"), "knowledge", (p) => p.repeated_rate)] }),
    drawn("summary_length", {
      lines: RANKS.map((rank, n) => series(rank, `tone${n}`, (p) => p.summary.tokens?.[rank])),
    }),
    drawn("events", {
      bars: [
        series(t("cuts"), "tone0", (p) => p.cuts),
        series(t("switches"), "tone1", (p) => p.switches),
        series(t("summary_fallbacks"), "tone2", (p) => p.summary.fallbacks),
        series(t("summary_failures"), "failed", (p) => p.summary.failures),
      ],
    }),
    drawn(bands[0]?.streamed ? "first_token_median" : "reply_median", {
      lines: bands.map((band, n) => series(band.input, `tone${n}`, (p) => timeIn(p, band)?.p50)),
    }),
  ];
}

function latency(figures) {
  const rows = figures.first_token_ms.map((band) => [
    band.input,
    t(band.streamed ? "until.token" : "until.reply"),
    ...[...RANKS, "count"].map((name) => number(band[name])),
  ]);
  return table([t("sent"), t("until"), ...RANKS.map((rank) => `#${rank}`), `#${t("requests")}`], rows);
}

function toneOf(money) {
  return money?.saved ? (money.saved > 0 ? "good" : "bad") : "";
}

function sum(numbers) {
  return numbers.reduce((a, b) => a + b, 0);
}
