// The map: a row for each partition, a column for each node. Only the rows that were asked for are elements.

import { CONDITIONS, chip } from "./data.js";
import { byId, grouped, html } from "./dom.js";

/** @import { MapData, Row } from "./data.js" */

const ROWS_AT_ONCE = 100;

/** @param {Row} row */
function conditionsOf([, cells]) {
  return cells.filter((_, rank) => rank % 2 === 1);
}

export class PartitionMap {
  /** @param {MapData} data */
  constructor([, nodes, rows]) {
    this.nodes = nodes;
    this.rows = rows;
    this.selected = "";
    this.limit = ROWS_AT_ONCE;
    /** @type {Set<number>} */
    this.wanted = new Set();
    this.search = byId("map-search", HTMLInputElement);
    this.more = byId("map-more", HTMLButtonElement);
    this.element = byId("map", HTMLElement);
    this.search.addEventListener("input", () => this.draw(ROWS_AT_ONCE));
    this.more.addEventListener("click", () => this.draw(this.limit + ROWS_AT_ONCE));
    this.element.addEventListener("keydown", (event) => this.move(event));
    this.addLegend();
    this.draw(ROWS_AT_ONCE);
  }

  /** Each entry counts the replicas in that condition, and is a filter. */
  addLegend() {
    const counts = CONDITIONS.map(() => 0);
    for (const row of this.rows) for (const condition of conditionsOf(row)) counts[condition]++;
    for (const [condition, count] of counts.entries()) {
      if (count === 0) continue;
      const label = [chip(condition), CONDITIONS[condition].text, html("b", {}, grouped(count))];
      const button = html("button", { type: "button", "aria-pressed": "false" }, ...label);
      button.addEventListener("click", () => {
        if (!this.wanted.delete(condition)) this.wanted.add(condition);
        button.setAttribute("aria-pressed", String(this.wanted.has(condition)));
        this.draw(ROWS_AT_ONCE);
      });
      byId("map-legend", HTMLElement).append(button);
    }
  }

  /** @param {number} limit */
  draw(limit) {
    const text = this.search.value.trim().toLowerCase();
    const matches = this.rows.filter(
      (row) =>
        row[0].toLowerCase().includes(text) &&
        (this.wanted.size === 0 || conditionsOf(row).some((condition) => this.wanted.has(condition))),
    );
    const shown = matches.slice(0, limit);
    const nodes = this.nodes.map((node) => html("th", { scope: "col", title: node }, node.replace("Node ", "")));
    const head = html("thead", {}, html("tr", {}, html("th", { scope: "col" }, "Partition on node"), ...nodes));
    this.element.replaceChildren(html("table", {}, head, html("tbody", {}, ...shown.map((row) => this.drawRow(row)))));
    this.limit = limit;
    this.more.hidden = matches.length <= limit;
    byId("map-count", HTMLElement).textContent = `${grouped(shown.length)} of ${grouped(matches.length)} shown.`;
    this.select(this.selected);
  }

  /** @param {Row} row */
  drawRow([key, cells]) {
    const columns = this.nodes.map(() => html("td", {}));
    for (let at = 0; at < cells.length; at += 2) columns[cells[at]].append(chip(cells[at + 1]));
    const link = html("a", { href: `#partition/${encodeURIComponent(key)}`, title: key }, key);
    return html("tr", {}, html("th", { scope: "row" }, link), ...columns);
  }

  /**
   * Tab stops at one row only. The arrow keys reach the others.
   * @param {string} key
   */
  select(key) {
    this.selected = key;
    const links = [...this.element.querySelectorAll("a")];
    const current = links.find((link) => link.textContent === key);
    for (const link of links) {
      link.setAttribute("aria-current", String(link === current));
      link.tabIndex = link === (current ?? links[0]) ? 0 : -1;
    }
  }

  /** @param {KeyboardEvent} event */
  move(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const links = [...this.element.querySelectorAll("a")];
    const next = step && links[links.indexOf(/** @type {HTMLAnchorElement} */ (event.target)) + step];
    if (!next) return;
    event.preventDefault();
    next.focus();
    location.replace(next.hash);
  }
}
