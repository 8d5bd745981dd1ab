// Opens what data.rs wrote. Offsets are strings there, and ranges exclude their ends.

import { html } from "./dom.js";

/**
 * A row's numbers are pairs: a replica's node, and its condition.
 * @typedef {[key: string, cells: number[]]} Row
 * @typedef {[partitionsPerPart: number, nodes: string[], rows: Row[]]} MapData
 *
 * @typedef {"damaged" | "unread" | "missing" | "salvaged" | "lacking" | "diverged"} HoleKind
 * @typedef {"cut" | "stray" | "cut-by-election"} CutKind
 *
 * @typedef {object} Finding
 * @property {number} number
 * @property {boolean} isListed
 * @property {string} code
 * @property {string} severity
 * @property {string} message
 * @property {string | null} nextStart
 * @property {[string, string] | null} offsets
 *
 * @typedef {object} Replica
 * @property {number} node
 * @property {string} path
 * @property {string | null} directory
 * @property {number} condition
 * @property {"leader" | "in-sync" | "out-of-sync" | null} role
 * @property {string | null} electable
 * @property {string | null} size
 * @property {[string, string]} offsets
 * @property {(string | null)[]} points
 * @property {string | null} endAtStart
 * @property {number} segmentCount
 * @property {string[]} segments
 * @property {[number, string, string][]} epochs
 * @property {[HoleKind | CutKind, string, string][]} ranges
 * @property {boolean} isAbridged
 * @property {number} findingCount
 * @property {Finding[]} findings
 */

/** In the order of `Condition`. Each has a sign of its own, so that none is told by colour alone. */
export const CONDITIONS = [
  { name: "fails", sign: "✕", text: "Fails at the start" },
  { name: "harm", sign: "▼", text: "The start does harm" },
  { name: "damaged", sign: "!", text: "Damaged or unread" },
  { name: "unserved", sign: "–", text: "No longer served" },
  { name: "offline", sign: "⊘", text: "Its log directory fails" },
  { name: "warning", sign: "△", text: "Warning" },
  { name: "behind", sign: "↻", text: "Catches up" },
  { name: "healthy", sign: "✓", text: "No fault" },
];

/** @param {number} condition */
export function chip(condition) {
  const { name, sign, text } = CONDITIONS[condition];
  return html("span", { class: `chip ${name}`, role: "img", "aria-label": text, title: text }, sign);
}

/**
 * @param {string} id
 * @returns {Promise<unknown>} Null if the page had no room for it.
 */
async function unpack(id) {
  const text = document.getElementById(id)?.textContent;
  if (!text) return null;
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length).map((_, at) => letters.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

export async function loadMap() {
  return /** @type {MapData} */ (await unpack("map-data"));
}

/**
 * @param {MapData} map
 * @param {number} row
 */
export async function loadReplicas([partitionsPerPart], row) {
  const part = /** @type {Replica[][] | null} */ (await unpack(`pictures-${Math.floor(row / partitionsPerPart)}`));
  return part?.[row % partitionsPerPart] ?? null;
}
