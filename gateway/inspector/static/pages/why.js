// `ctxmode why`, with a link from each finding to the request and the message that it is about.

import { get, to } from "../api.js";
import { key } from "../chart.js";
import { h } from "../dom.js";
import { language, moment, named, t } from "../language.js";
import { card, owner, searchForm, sentence, sessionName } from "../parts.js";

const TONES = { documents: "knowledge", references: "tool_results" };

export async function why({ text = "", session, snapshot }) {
  const report = text ? await get("why", { text, session, snapshot, language }) : null;
  const ask = (words) => (location.hash = to("why", { text: words, session, snapshot }));
  const scope = snapshot
    ? h("a", { href: to(`request/${encodeURIComponent(snapshot)}`) }, t("why.one_request"))
    : session && t("why.one_session");
  return [
    h("div.title", h("h1", t("why.title"))),
    h("div.ask", searchForm(t("why.ask"), text, ask, { "data-focus": "" })),
    scope && h("p.soft", scope, " · ", h("a", { href: to("why", { text }) }, t("why.all_sessions"))),
    report
      ? [
          report.findings.length > 0 && card(snapshot && verdict(report.sent, "_then"), findings(report.findings)),
          report.sessions.map((found) => story(found, badge(report, found))),
        ]
      : h("p.soft", t("why.help")),
  ];
}

function verdict(sent, when = "") {
  return h(`span.badge.${sent ? "retrieved" : "failed"}`, t(`why.${sent ? "sent" : "not_sent"}${when}`));
}

/** Only what was asked about gets a verdict. */
function badge(report, found) {
  if (report.elsewhere) return h("span.badge.dropped", t("why.elsewhere"));
  return "sent" in report ? verdict(report.sent, "_then") : verdict(found.sent);
}

function story(found, badge) {
  const source = found.findings.find((one) => one.snapshot)?.snapshot;
  const name = h("a", { href: to(`session/${found.key}`), "data-snapshot": source }, sessionName(found));
  return card(
    null,
    h(
      "div.title",
      h("h2", name, badge),
      h("span.soft", owner(found), moment(found.updated_at)),
    ),
    found.runs.length > 0 && timeline(found),
    findings(found.findings),
  );
}

function timeline({ runs, numbered_by }) {
  const name = ({ number }) => (numbered_by === "turn" ? t("turn_n", number) : t("request_n", number));
  const look = ({ through: [layer] }) =>
    layer
      ? { tone: TONES[layer] ?? layer, label: named("source", TONES[layer] ?? layer) }
      : { tone: "dropped", label: t("why.unseen") };
  const stretch = ({ requests, ...run }) => {
    const title = `${name(requests[0])} – ${name(requests.at(-1))}: ${look(run).label}`;
    const href = to(`request/${requests[0].snapshot}`);
    return h("a", { href, title, "aria-label": title, class: look(run).tone, style: { flexGrow: requests.length } });
  };
  const turns = `${name(runs[0].requests[0])} – ${name(runs.at(-1).requests.at(-1))}`;
  const keys = new Map(runs.map((run) => [look(run).tone, look(run)]));
  return [h("div.strip.map", runs.map(stretch)), h("div.keys", h("span.soft", turns), [...keys.values()].map(key))];
}

function findings(list) {
  const link = ({ snapshot, position, session }) => {
    const href = snapshot ? to(`request/${snapshot}`, { at: position }) : session && to(`session/${session}`);
    return href && h("a", { href }, `${t("open")} →`);
  };
  const line = (found) =>
    h(
      "li",
      { "data-kind": found.kind },
      h("span.soft", named("kind", found.kind)),
      h("span", sentence(found.pieces)),
      link(found),
    );
  return h("ul.findings", list.map(line));
}
