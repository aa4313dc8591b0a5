// Two requests: their figures side by side, and the lines in which what the model was sent differs.

import { get, to } from "../api.js";
import { h } from "../dom.js";
import { moment, named, number, t } from "../language.js";
import { badges, card, pager, requestName, sessionName, sourcesOf, table } from "../parts.js";

const ELEMENTS = { same: "div", added: "ins", removed: "del" };

export async function compare({ id, other = "", page = 0 }) {
  const { requests, lines, more, same } = await get(`inspector/requests/${id}/compare`, { other, page });
  const link = (page) => to(`compare/${id}`, { other, page });
  const both = (label, pick) => [h("span.soft", label), ...requests.map(pick)];
  const name = (one) => [
    h("a", { href: to(`request/${one.id}`), "data-snapshot": one.id }, requestName(one)),
    " ",
    badges(one),
  ];
  const rows = [
    both(t("request"), name),
    both(t("session"), (one) => h("span.name", sessionName(one))),
    both(t("time"), (one) => moment(one.at)),
    both(t("policy"), (one) => one.policy),
    both(t("model"), (one) => h("span.name", one.model)),
    both(t("budget"), (one) => number(one.budget)),
    both(t("sent"), (one) => number(one.tokens_sent)),
    ...sourcesOf(requests).map((source) =>
      both(named("source", source), (one) => number(one.sources[source])),
    ),
  ];
  const readsAlike = !Number(page) && !more && lines.every(({ change }) => change === "same" || change === "skipped");
  const alike = same ? t("compare.same") : t("compare.same_text");
  return [
    h("div.title", h("h1", t("compare.title"))),
    h("section.card.figures", table(["", `− ${t("compare.earlier")}`, `+ ${t("compare.later")}`], rows)),
    card(t("sent_to"), readsAlike ? h("p.empty", alike) : h("div.diff", lines.map(line))),
    pager(page > 0 && link(page - 1), more && link(Number(page) + 1), [t("previous"), t("next")]),
  ];
}

function line({ change, source, text, count }, n, lines) {
  if (change === "skipped") return h("div.fold.soft", t("compare.skipped", count));
  return [h("span.who", source !== lines[n - 1]?.source && source), h(`${ELEMENTS[change]}.text`, text)];
}
