// Sessions, searched and paged.

import { get, to } from "../api.js";
import { h } from "../dom.js";
import { moment, number, t } from "../language.js";
import { badges, card, pager, quote, searchForm, sessionName, table } from "../parts.js";

export async function sessions({ q = "", user, tenant, page = 0 }) {
  const found = await get("inspector/sessions", { q, user, tenant, page });
  const link = (page) => to("sessions", { q, user, tenant, page });
  const theirs = ({ user_id: user }) => (user ? h("a.name", { href: to("sessions", { user }) }, user) : "–");
  const rows = found.sessions.map(({ last, ...session }) => [
    [
      h("a.name", { href: to(`session/${session.key}`) }, sessionName(session)),
      last.id && badges({ ...last, flags: [] }),
    ],
    theirs(session),
    h("span.name.soft", session.tenant),
    quote(last.question),
    last.policy || "–",
    number(session.requests),
    number(last.tokens_history),
    number(last.tokens_sent),
    h("span.soft", moment(session.updated_at)),
  ]);
  const heads = ["session", "user", "tenant", "last_message", "policy"].map((head) => t(head));
  const numbers = ["requests", "history", "sent", "last_active"].map((head) => `#${t(head)}`);
  const inText = q && h("a", { href: to("why", { text: q }) }, t("sessions.in_text", q));
  return [
    h(
      "div.title",
      h("h1", t("sessions")),
      searchForm(t("sessions.search"), q, (words) => (location.hash = to("sessions", { q: words }))),
    ),
    (user || tenant) && filters(user, tenant),
    found.tenants.length > 0 && memoryLinks(user, tenant ? [tenant] : found.tenants),
    card(null, rows.length ? table([...heads, ...numbers], rows) : h("p.empty", t("sessions.none"), " ", inText)),
    pager(page > 0 && link(page - 1), found.more && link(Number(page) + 1)),
  ];
}

function filters(user, tenant) {
  const only = [user && t("sessions.of_user", user), tenant && t("sessions.of_tenant", tenant)];
  return h("p.soft", only.filter(Boolean).join(" "), " ", h("a", { href: to("sessions") }, t("all")));
}

/** Memories never cross a tenant, so a user has a list under each. */
function memoryLinks(user, tenants) {
  const label = (tenant) => (tenants.length > 1 ? t("memories.under", tenant) : t("memories"));
  return h(
    "div.tools-row",
    tenants.map((tenant) => h("a.button", { href: to("memories", { user, tenant }) }, label(tenant))),
  );
}
