// A request's thread, received beside sent. Only the messages on show are fetched; the rest are folded.

import { get } from "../api.js";
import { h, put } from "../dom.js";
import { named, number, t } from "../language.js";
import { passage, problem, searchForm, colourOf } from "../parts.js";
import { visit } from "../visits.js";

const FATES = ["kept", "shortened", "transcribed", "carried", "summarised", "retrieved", "quoted", "dropped"];
const AT_ONCE = 25;
const MOST_A_CALL = 100;

export async function thread(snapshot, sought) {
  const runs = snapshot.runs.flatMap((run) => Array(run.end - run.start).fill(run));
  const all = [...runs.keys()];
  const having = (fate) => all.filter((n) => runs[n].fate === fate);
  const around = (n) => [n - 1, n, n + 1];
  const recalled = Object.values(snapshot.layers)
    .flatMap((layer) => (layer.lasts === "turn" ? layer.items : []))
    .filter((item) => item.sent && item.position != null)
    .sort((a, b) => b.score - a.score);
  const telling = [
    0,
    ...recalled.slice(0, 3).map((item) => item.position),
    ...having("dropped").slice(-1),
    ...having("shortened").slice(-2),
    ...snapshot.carriers,
    ...all.slice(-3),
  ];
  const usual = runs.length <= 12 ? all : [...telling, ...(sought == null ? [] : around(sought))];

  const [rows, system] = [new Map(), systemRows(snapshot)];
  const [list, filters, status] = [h("div.rows"), h("div.choices"), h("div.found", { role: "status" })];
  const view = (visit().thread ??= { name: "all", q: "", opened: usual });
  let [listed, opened, excerpts] = [all, new Set(), new Map()];

  async function open(positions) {
    const missing = [...new Set(positions)].filter((n) => runs[n] && !rows.has(n));
    while (missing.length) {
      const at = missing.splice(0, MOST_A_CALL).join(",");
      for (const message of await get(`inspector/requests/${snapshot.id}/messages`, { at })) {
        rows.set(message.position, messageRow(snapshot, message, runs[message.position]));
      }
    }
    positions.forEach((n) => rows.has(n) && opened.add(n));
    view.opened = [...opened];
    put(list, listed === all && system, folded());
  }

  function folded() {
    const pieces = [];
    for (const n of listed) {
      if (opened.has(n)) pieces.push(...(excerpts.has(n) ? [h("p.match", excerpts.get(n))] : []), rows.get(n));
      else if (Array.isArray(pieces.at(-1))) pieces.at(-1).push(n);
      else pieces.push([n]);
    }
    return pieces.map((piece) => (Array.isArray(piece) ? fold(piece, runs, (some) => attempt(reveal(some))) : piece));
  }

  async function reveal(positions) {
    await open(positions);
    rows.get(positions[0])?.focus();
  }

  function narrow(name, positions, first = positions.slice(0, AT_ONCE), matches = []) {
    [listed, opened, excerpts] = [positions, new Set(), new Map(matches.map((one) => [one.position, one.excerpt]))];
    Object.assign(view, { name, q: "" });
    for (const button of filters.children) button.ariaPressed = button.value === name;
    put(status);
    return open(first);
  }

  async function find(q, first) {
    if (!q) return narrow("all", all, usual);
    const { messages, more, parts } = await get(`inspector/requests/${snapshot.id}/find`, { q });
    const positions = messages.map((one) => one.position);
    await narrow(null, positions, first, messages);
    view.q = q;
    put(
      status,
      h("p.soft", t(more ? "found_many" : "found", messages.length, q)),
      parts.map(({ source, excerpt }) => h("p.match", h("b", named("source", source)), excerpt)),
    );
  }

  async function jump(event) {
    const n = Math.min(
      runs.length - 1,
      Math.floor((runs.length * (event.clientX - map.getBoundingClientRect().left)) / map.clientWidth),
    );
    await narrow("all", all, [...usual, ...around(n)]);
    rows.get(n)?.focus();
  }

  const attempt = (work) => work.catch((error) => put(status, problem(error)).scrollIntoView({ block: "center" }));
  const filter = (name, label, positions, first) =>
    positions.length > 0 &&
    h(
      "button",
      { value: name, onclick: () => attempt(narrow(name, positions, first)) },
      name !== "all" && h("i", { class: name }),
      `${label} ${number(positions.length)}`,
    );
  const map = h(
    "div.strip.map",
    { onclick: (event) => attempt(jump(event)), "aria-hidden": true },
    snapshot.runs.map((run) =>
      h("i", { class: run.fate, style: { flexGrow: run.end - run.start }, title: `${run.start + 1}–${run.end}` }),
    ),
  );
  put(
    filters,
    filter("all", t("all"), all, usual),
    FATES.map((fate) => filter(fate, named("fate", fate), having(fate))),
  );
  await (view.q
    ? find(view.q, view.opened)
    : narrow(view.name, view.name === "all" ? all : having(view.name), view.opened));
  rows.get(sought)?.classList.add("sought");
  return h(
    "section.card.thread",
    h(
      "div.title",
      h("h2", t("messages")),
      filters,
      searchForm(t("find"), view.q, (q) => attempt(find(q))),
    ),
    map,
    status,
    h("div.row.heads", h("span"), h("span", t("received_by")), h("span", t("sent_to"))),
    list,
  );
}

function row(kind, label, received, sent) {
  return h("article.row", { class: kind, tabindex: -1 }, h("div.who", label), h("div", received), h("div.sent", sent));
}

function verdict(fate, why) {
  return h("p.verdict", h("span.badge", { class: fate }, named("fate", fate)), h("span.soft", why));
}

function messageRow(snapshot, message, run) {
  const { id, layers, runs, messages_received: count } = snapshot;
  const held = message.position < runs.at(-1).end - count;
  const isSent = run.fate === "kept" || run.fate === "shortened";
  const quoted = (name) =>
    layers[name].items
      .filter((item) => item.position === message.position && item.sent)
      .map((item) => h("div.block", { class: colourOf(name) }, passage(id, item.sent)));
  const blocks = message.blocks.map((block) => h("div.block", { class: colourOf(block.layer) }, passage(id, block)));
  return row(
    run.fate,
    [h("b", `#${message.position + 1}`), message.speaker],
    [held && h("p.verdict.soft", t("held")), passage(id, message.received)],
    [
      verdict(run.fate, run.reason + (blocks.length ? t("carries") : "")),
      isSent ? [blocks, passage(id, message.shortened ?? message.received)] : Object.keys(layers).map(quoted),
    ],
  );
}

function systemRows({ id, parts, system, system_received: received }) {
  return system.map((speaker, n) => {
    const text = () => parts[`system.${n}`] && passage(id, parts[`system.${n}`]);
    const from = received ? text() : h("p.verdict.soft", t("held"));
    return row("kept", speaker, from, [verdict("kept", t("never_cut")), text()]);
  });
}

function fold(positions, runs, reveal) {
  const counts = FATES.map((fate) => [fate, positions.filter((n) => runs[n].fate === fate).length]).filter(
    ([, count]) => count,
  );
  const button = (label, some) => h("button.link", { onclick: () => reveal(some) }, label);
  const [first, last] = [positions[0] + 1, positions.at(-1) + 1];
  return h(
    "div.fold",
    h("span.soft", first === last ? `#${first}` : `#${first}–${last}`),
    counts.map(([fate, count]) => h("span.badge", { class: fate }, `${named("fate", fate)} ${number(count)}`)),
    positions.length <= AT_ONCE
      ? button(t("show"), positions)
      : [
          button(t("show_first", AT_ONCE), positions.slice(0, AT_ONCE)),
          button(t("show_last", AT_ONCE), positions.slice(-AT_ONCE)),
        ],
  );
}
