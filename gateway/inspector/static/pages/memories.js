// What a user's later chats may be told of them, searched and paged.

import { get, to } from "../api.js";
import { h, put } from "../dom.js";
import { dayAndYear, named, t } from "../language.js";
import { card, owner, pager, problem, searchForm, table } from "../parts.js";

export async function memories({ user, tenant: asked, q = "", before }, showAgain) {
  const { tenant, memories, more } = await get("inspector/memories", { user, tenant: asked, q, before });
  const link = (changes) => to("memories", { user, tenant, ...changes });
  const chat = ({ chat, sessions }) => {
    if (!sessions.length) return h("span.name", chat ?? "–");
    const href = sessions.length > 1 ? to("sessions", { user, tenant, q: chat }) : to(`session/${sessions[0]}`);
    return h("a.name", { href }, chat);
  };
  const remove = (id) => get("inspector/memories", { user, tenant, id }, { method: "DELETE" }).then(showAgain);
  const rows = memories.map((one) => [
    h("time.soft", { datetime: one.date }, dayAndYear(one.at / 1e6)),
    named("memory", one.kind),
    h("div.text", { dir: "auto" }, one.text),
    chat(one),
    removal(() => remove(one.id)),
  ]);
  const heads = [t("date"), t("memories.kind"), t("text"), t("memories.chat"), ""];
  const none = h("p.empty", q ? t("memories.no_match") : t("memories.none"));
  return [
    h(
      "div.title",
      h("h1", t("memories")),
      searchForm(t("memories.search"), q, (words) => (location.hash = link({ q: words }))),
    ),
    h("p.soft", owner({ user_id: user, tenant }), t("memories.about")),
    h("div.memories", card(null, rows.length ? table(heads, rows) : none)),
    pager(before && link({}), more && link({ before: memories.at(-1).at }), [t("newest"), t("older")]),
  ];
}

/** Asks first, since it cannot be undone. */
function removal(remove) {
  const place = h("span");
  const onclick = () => confirm(t("memories.confirm")) && remove().catch(failed);
  const button = h("button.link", { onclick }, t("memories.remove"));
  const failed = (error) => put(place, button, h("p.bad.text", { role: "alert" }, problem(error)));
  return put(place, button);
}
