// Draws one partition's replicas on one offset axis, and gives the same numbers as a table.

import { Axis, LETTER } from "./axis.js";
import { CONDITIONS, chip } from "./data.js";
import { byId, grouped, html, svg } from "./dom.js";

/** @import { CutKind, Finding, HoleKind, Replica } from "./data.js" */

/** In the order of `Replica.points`. */
const POINTS = [
  ["start", "Log start"],
  ["RP", "Recovery point"],
  ["HW", "High watermark"],
  ["LSO", "Last stable"],
  ["LEO", "Log end"],
];
/** @type {Record<HoleKind | CutKind, {word: string, text: string, isCut?: boolean}>} */
const RANGES = {
  damaged: { word: "damaged", text: "Damaged" },
  unread: { word: "unread", text: "Could not be read" },
  missing: { word: "lost", text: "Lost from this replica" },
  salvaged: { word: "removed", text: "Removed by a repair" },
  lacking: { word: "lacks", text: "Only on other replicas" },
  diverged: { word: "diverged", text: "Diverged from the winning history" },
  cut: { word: "the start cuts", text: "Cut at the next start", isCut: true },
  stray: { word: "stray at the start", text: "Renamed to -stray or deleted at the next start", isCut: true },
  "cut-by-election": { word: "an election can cut", text: "Cut if a shorter replica is elected", isCut: true },
};
const ROLES = { leader: "leader", "in-sync": "in sync", "out-of-sync": "out of sync" };
const LABEL_WIDTH = 140;
const MOST_NAMED_RANGES = 6;
/** The tops of a replica's rows, in pixels. */
const [CUT, BAR, EPOCHS, MARKERS, HEIGHT] = [2, 20, 42, 56, 82];

let isToScale = false;

/**
 * @param {string} key
 * @param {Replica[] | null} replicas
 * @param {string[]} nodes
 * @param {number} selected The number of the finding to point out, or 0.
 */
export function showPicture(key, replicas, nodes, selected) {
  const picture = byId("picture", HTMLElement);
  const heading = html("h3", {}, key);
  if (!replicas) {
    const text = "To keep this page small, it has no picture of this partition. --topic or --all adds it.";
    return picture.replaceChildren(heading, html("p", { class: "notice" }, text));
  }
  const lanes = html("div", { class: "lanes" });
  const draw = () => {
    const axis = new Axis(replicas, Math.max(420, lanes.clientWidth - LABEL_WIDTH), isToScale);
    const rows = replicas.flatMap((it) => [laneLabel(it, nodes[it.node]), lane(it, axis, selected)]);
    lanes.replaceChildren(
      html("span", { class: "quiet" }, isToScale ? "Offset" : "Offset, not to scale"),
      axis.draw(),
      ...rows,
    );
  };
  const toScale = html("input", { type: "checkbox", id: "to-scale" });
  toScale.checked = isToScale;
  toScale.addEventListener("change", () => {
    isToScale = toScale.checked;
    draw();
  });
  picture.replaceChildren(
    html("div", { class: "heading" }, heading, html("label", { class: "quiet" }, toScale, " Draw to scale")),
    patterns(),
    lanes,
    legend(replicas),
    numbers(replicas, nodes),
    ...replicas.flatMap((replica) => findingsOf(replica, nodes[replica.node], selected)),
  );
  draw();
  window.onresize = draw;
}

/** Hatching, so that no range is told by its colour alone. */
function patterns() {
  /** @type {(id: string, path: string) => SVGElement} */
  const pattern = (id, path) =>
    svg(
      "pattern",
      { id, width: 6, height: 6, patternUnits: "userSpaceOnUse" },
      svg("rect", { width: 6, height: 6 }),
      svg("path", { d: path }),
    );
  const [rising, falling] = ["M-1 1l2-2M0 6l6-6M5 7l2-2", "M-1 5l2 2M0 0l6 6M5-1l2 2"];
  const all = [pattern("hole", rising), pattern("diverged", rising + falling), pattern("unread", "M0 3h6")];
  return svg("svg", { class: "unseen", "aria-hidden": "true" }, svg("defs", {}, ...all));
}

/**
 * @param {Replica} replica
 * @param {string} node
 */
function laneLabel(replica, node) {
  const remarks = [replica.directory, replica.role && ROLES[replica.role], replica.electable && "electable"];
  return html(
    "div",
    { class: "lane-label", title: replica.path },
    html("b", {}, chip(replica.condition), node),
    html("span", { class: "quiet" }, remarks.filter(Boolean).join(", ")),
  );
}

/**
 * @param {Replica} replica
 * @param {Axis} axis
 * @param {number} selected
 */
function lane(replica, axis, selected) {
  const drawing = svg("svg", { class: "lane", width: axis.width, height: HEIGHT, role: "group" });
  drawing.setAttribute("aria-label", `${replica.path}: ${CONDITIONS[replica.condition].text}`);
  /**
   * A rectangle over some offsets, with the first of the labels that fits.
   * @type {(kind: string, start: string, end: string, y: number, height: number, title: string, ...labels: string[]) => void}
   */
  const box = (kind, start, end, y, height, title, ...labels) => {
    const x = axis.x(start);
    const width = Math.max(2, axis.x(end) - x);
    drawing.append(svg("rect", { class: kind, x, y, width, height }, svg("title", {}, title)));
    const label = labels.find((text) => text.length * LETTER + 4 < width);
    if (label) drawing.append(svg("text", { class: `on ${kind}`, x: x + width / 2, y: y + height / 2 + 4 }, label));
  };
  drawing.append(...axis.places.map((x) => svg("line", { class: "guide", x1: x, x2: x, y1: 0, y2: HEIGHT })));

  const [first, end] = replica.offsets;
  const bases = replica.segments[0] === first ? replica.segments : [first, ...replica.segments];
  for (const [rank, base] of (first === end ? [] : bases).entries()) {
    const next = bases[rank + 1] ?? end;
    if (base !== next) box("segment", base, next, BAR, 22, `Segment with ${span(base, next)}`);
  }
  if (first === end && replica.ranges.length === 0) {
    drawing.append(svg("text", { x: axis.x(first) + 6, y: BAR + 15 }, "no records"));
  }
  for (const [rank, [epoch, start, stop]] of replica.epochs.entries()) {
    const title = `Leader epoch ${epoch}: ${span(start, stop)}`;
    box(rank % 2 ? "epoch odd" : "epoch", start, stop, EPOCHS, 13, title, `epoch ${epoch}`, `${epoch}`);
  }
  for (const [kind, start, stop] of replica.ranges) {
    const { word, text, isCut } = RANGES[kind];
    const count = grouped(BigInt(stop) - BigInt(start));
    const labels = isCut ? [`✂ ${word} ${count}`, `✂ ${count}`, "✂"] : [`${word} ${count}`, count];
    const [y, height] = isCut ? [CUT, 16] : [BAR, 22];
    box(kind, start, stop, y, height, `${text}: ${span(start, stop)}`, ...labels);
  }
  drawing.append(...markers(replica, axis));
  const finding = replica.findings.find(({ number }) => number === selected);
  if (finding?.offsets) box("selected", ...finding.offsets, BAR - 2, 26, `Finding ${selected}`);
  else if (finding) drawing.append(svg("rect", { class: "selected", x: 1, y: 1, width: axis.width - 2, height: 80 }));
  return drawing;
}

/**
 * Points at one offset share a label. A label that would touch the one before goes a row lower.
 * @param {Replica} replica
 * @param {Axis} axis
 */
function markers(replica, axis) {
  const offsets = [...new Set(replica.points.filter((point) => point !== null))];
  const taken = [0, 0];
  return offsets
    .sort((one, other) => axis.x(one) - axis.x(other))
    .flatMap((offset) => {
      const names = POINTS.filter((_, rank) => replica.points[rank] === offset);
      const [x, label] = [axis.x(offset), names.map(([short]) => short).join(" ")];
      const start = axis.labelStart(x, label);
      const row = start >= taken[0] || taken[0] <= taken[1] ? 0 : 1;
      taken[row] = start + label.length * LETTER + 6;
      const title = svg("title", {}, `${names.map(([, long]) => long).join(", ")}: ${offset}`);
      return [
        svg("line", { class: "marker", x1: x, x2: x, y1: BAR, y2: MARKERS + 3 + row * 11 }),
        svg("text", { class: "marker", x: start, y: MARKERS + 13 + row * 11 }, label, title),
      ];
    });
}

/**
 * @param {string} start
 * @param {string} end
 */
function span(start, end) {
  const last = BigInt(end) - 1n;
  return last > BigInt(start) ? `offsets ${start}-${last}` : `offset ${start}`;
}

/**
 * Of the ranges that are drawn, each with its offsets.
 * @param {Replica[]} replicas
 */
function legend(replicas) {
  /** @type {(kind: string, text: string) => HTMLElement} */
  const entry = (kind, text) =>
    html("li", {}, svg("svg", { "aria-hidden": "true" }, svg("rect", { class: kind, width: 22, height: 12 })), text);
  const kinds = new Set(replicas.flatMap((replica) => replica.ranges.map(([kind]) => kind)));
  const isAbridged = replicas.some((replica) => replica.isAbridged);
  return html(
    "ul",
    { class: "key quiet" },
    entry("segment", "Segment"),
    entry("epoch", "Leader epoch"),
    ...[...kinds].map((kind) => entry(kind, RANGES[kind].text)),
    isAbridged && html("li", {}, "Not every segment, leader epoch and hole is drawn."),
  );
}

/**
 * @param {Replica[]} replicas
 * @param {string[]} nodes
 */
function numbers(replicas, nodes) {
  const headings = POINTS.map(([short, long], rank) => (rank === 0 ? long : `${long} (${short})`));
  const head = [...headings, "End after loading", "Segments", "Size"].map((it) => html("th", { class: "count" }, it));
  const rows = replicas.flatMap((replica) => {
    const cells = [...replica.points, replica.endAtStart, replica.size && grouped(replica.segmentCount), replica.size];
    const name = html("th", { scope: "row", title: replica.path }, nodes[replica.node]);
    const ranges = replica.ranges.map(([kind, start, end]) => `${RANGES[kind].text}: ${span(start, end)}.`);
    const rest = ranges.length > MOST_NAMED_RANGES ? ` And ${ranges.length - MOST_NAMED_RANGES} more.` : "";
    const text = [replica.directory && `${replica.path}.`, ...ranges.slice(0, MOST_NAMED_RANGES)].join(" ") + rest;
    return [
      html("tr", {}, name, ...cells.map((cell) => html("td", { class: "count" }, cell ?? "-"))),
      text !== "" && html("tr", { class: "remark" }, html("td", {}), html("td", { colspan: cells.length }, text)),
    ];
  });
  return html("table", { class: "grid" }, html("tr", {}, html("td", {}), ...head), ...rows);
}

/**
 * @param {Replica} replica
 * @param {string} node
 * @param {number} selected
 */
function findingsOf(replica, node, selected) {
  /** @param {Finding} finding */
  const entry = ({ number, isListed, code, severity, message, nextStart }) =>
    html(
      "p",
      number === selected ? { class: "found", "aria-current": "true" } : { class: "found" },
      html(isListed ? "a" : "span", { class: "number", ...(isListed && { href: `#finding-${number}` }) }, `${number}`),
      html(
        "span",
        {},
        html("b", { class: `severity ${severity}` }, severity),
        ` ${node}, `,
        html("a", { class: "code", href: `#code-${code}` }, code),
        `: ${message}`,
        nextStart && html("span", { class: "quiet" }, ` Next start: ${nextStart}`),
      ),
    );
  const rest = replica.findingCount - replica.findings.length;
  const more = rest > 0 ? [html("p", { class: "quiet" }, `${node} has ${grouped(rest)} more.`)] : [];
  return [...replica.findings.map(entry), ...more];
}
