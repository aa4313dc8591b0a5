// One chart for all pages: stacked bars, lines and marks over evenly spaced points, read by pointer or arrow keys.

import { h, put, svg } from "./dom.js";
import { compact, number } from "./language.js";

const HEIGHT = 100;

/**
 * A bar or line is `{label, tone, values}`, with null for no value; a mark is `{label, tone, symbol, at}`.
 * `label(n)` names a point, and `link(n)` is where choosing it leads. Lines above `ceiling` run off the chart.
 */
export function chart({ title, count, bars = [], lines = [], marks = [], label, link, format, ceiling, tall }) {
  const points = [...Array(count).keys()];
  const sums = points.map((n) => bars.reduce((sum, bar) => sum + (bar.values[n] ?? 0), 0));
  const values = [
    ...sums,
    ...lines.flatMap((line) => line.values).map((value) => Math.min(value ?? 0, ceiling ?? Infinity)),
  ];
  const ticks = ticksFor(Math.min(0, ...values), Math.max(0, ...values));
  const y = (value) => (HEIGHT * (ticks.at(-1) - value)) / (ticks.at(-1) - ticks[0]);
  // A few points would otherwise become slabs.
  const slots = Math.max(count, 12);
  const across = (n) => `${(100 * (n + 0.5)) / slots}%`;

  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${slots} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true },
    ticks.map((tick) => svg("path.grid", { d: `M0 ${y(tick)}H${slots}` })),
    stacked(bars, points, y),
    lines.map((line) => svg("path.line", { class: line.tone, d: stepped(line.values, y) })),
  );
  const symbols = marks.map((mark, row) =>
    mark.at.map((n) =>
      h("span.mark", { class: mark.tone, style: { left: across(n), top: `${row * 13}px` } }, mark.symbol),
    ),
  );
  const plot = h("div.plot", { tabindex: 0, role: "group", "aria-label": title }, drawing);
  const describe = (n) => [
    h("strong", label(n)),
    [...lines, ...[...bars].reverse()]
      .filter((series) => series.values[n] != null)
      .map((series) => h("div", key(series), h("b", (format ?? number)(series.values[n])))),
    marks.filter((mark) => mark.at.includes(n)).map((mark) => h("div", key(mark))),
  ];
  readable(plot, { count, slots, across, describe, link });

  const scale = ticks.map((tick) => h("span", { style: { top: `${y(tick)}%` } }, (format ?? compact)(tick)));
  const ends = { style: { width: `${(100 * count) / slots}%` } };
  const keys = [...bars, ...lines, ...marks];
  return h(
    "figure.chart",
    { class: tall ? "tall" : null },
    marks.length > 0 &&
      h("div.marks", { "aria-hidden": true, style: { height: `${marks.length * 13 + 4}px` } }, symbols),
    h("div.scale", scale),
    plot,
    h("div.ends", ends, h("span", label(0)), count > 1 && h("span", label(count - 1))),
    keys.length > 1 && h("figcaption", keys.map(key)),
  );
}

export function key({ label, tone, symbol }) {
  return h("span.key", symbol ? h("span.symbol", { class: tone }, symbol) : h("i", { class: tone }), label);
}

function stacked(bars, points, y) {
  const reached = points.map(() => 0);
  const gap = points.length > 150 ? 0 : 0.1;
  return bars.map((bar) => {
    const outline = (wanted) =>
      points
        .filter(wanted)
        .map(
          (n) =>
            `M${n + gap} ${y(reached[n])}V${y((reached[n] += bar.values[n]))}h${1 - 2 * gap}V${y(reached[n] - bar.values[n])}z`,
        );
    return [
      svg("path.bar", { class: bar.tone, d: outline((n) => bar.values[n] > 0).join("") }),
      svg("path.bar.failed", { d: outline((n) => bar.values[n] < 0).join("") }),
    ];
  });
}

function stepped(values, y) {
  const step = (value, n) => (values[n - 1] == null ? `M${n} ${y(value)}h1` : `V${y(value)}h1`);
  return values.map((value, n) => (value == null ? "" : step(value, n))).join("");
}

function ticksFor(least, most) {
  const rough = (most - least || 1) / 4;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((times) => times * unit >= rough);
  const [first, last] = [Math.floor(least / step), Math.ceil((most || (least ? 0 : 1)) / step)];
  return Array.from({ length: last - first + 1 }, (_, n) => (first + n) * step);
}

function readable(plot, { count, slots, across, describe, link }) {
  const [cursor, tip] = [h("div.cursor"), h("div.tip", { "aria-live": "polite" })];
  let chosen = count - 1;
  const choose = (n) => {
    chosen = Math.max(0, Math.min(count - 1, n));
    cursor.style.left = tip.style.left = across(chosen);
    tip.classList.toggle("flipped", chosen > slots / 2);
    put(tip, describe(chosen));
  };
  const open = () => link && (location.hash = link(chosen));
  const under = (event) => Math.floor((slots * (event.clientX - plot.getBoundingClientRect().left)) / plot.clientWidth);
  plot.append(cursor, tip);
  plot.classList.toggle("linked", Boolean(link));
  plot.onpointermove = (event) => choose(under(event));
  plot.onfocus = () => choose(chosen);
  plot.onclick = (event) => (choose(under(event)), open());
  plot.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -count, End: count }[event.key];
    if (event.key === "Enter") open();
    if (!move) return;
    event.preventDefault();
    choose(chosen + move);
  };
}
