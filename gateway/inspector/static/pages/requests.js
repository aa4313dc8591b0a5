// The requests of a period, across sessions: what each count on the overview is made of.

import { get, to } from "../api.js";
import { h } from "../dom.js";
import { moment, named, number, t } from "../language.js";
import { answer, badges, card, choices, pager, quote, sessionName, table } from "../parts.js";

export const TROUBLES = ["failed", "timeout", "refused", "over_budget", "truncated", "repeated", "summary_failed"];
const PERIODS = ["1h", "24h", "7d", "30d", "all"];

export function periods(chosen, link) {
  return choices(PERIODS.map((since) => [t(`period.${since}`), link({ since, day: null }), since === chosen]));
}

/** Says which tenant and day a page is narrowed to, each with a way out. */
export function narrowing(which, link) {
  const note = (name) =>
    h("p.soft", t(`only_${name}`, which[name]), " ", h("a", { href: link({ [name]: null }) }, t("all")));
  return ["tenant", "day"].filter((name) => which[name]).map(note);
}

export async function requests({ since = "24h", tenant, day, policy, only = "all", before }) {
  const found = await get("inspector/requests", { since, tenant, day, policy, only, before });
  const link = (changes) => to("requests", { since, tenant, day, policy, only, ...changes });
  const rows = found.requests.map((one) => [
    [h("a", { href: to(`request/${one.id}`) }, moment(one.at)), " ", badges(one)],
    h("a.name", { href: to(`session/${one.session}`) }, sessionName(one)),
    quote(one.question),
    answer(one),
    one.policy || "–",
    number(one.tokens_sent),
  ]);
  const heads = ["request", "session", "last_message", "reply", "policy"].map((head) => t(head));
  const kinds = ["all", ...TROUBLES, "cancelled", "cut", "switched"];
  return [
    h("div.title", h("h1", t("tab.requests")), periods(day ? null : since, link)),
    narrowing({ tenant, day }, link),
    policy && h("p.soft", t("requests.of_policy", policy), " ", h("a", { href: link({ policy: null }) }, t("all"))),
    h("div.title", choices(kinds.map((kind) => [named("only", kind), link({ only: kind }), kind === only]))),
    card(null, rows.length ? table([...heads, `#${t("sent")}`], rows) : h("p.empty", t("requests.none"))),
    pager(before && link({}), found.more && link({ before: found.requests.at(-1).seq }), [t("newest"), t("older")]),
    h("p.soft.small", t("requests.counts")),
  ];
}
