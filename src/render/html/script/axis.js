// The offset axis that a partition's replicas share. What matters is often the last ten offsets of a billion, so the
// axis is stretched: each offset at which something happens gets room.

import { svg } from "./dom.js";

/** @import { Replica } from "./data.js" */

const MARGIN = 14;
/** About the width of a letter in the picture. */
export const LETTER = 6.4;

export class Axis {
  /**
   * @param {Replica[]} replicas
   * @param {number} width
   * @param {boolean} isToScale
   */
  constructor(replicas, width, isToScale) {
    const named = replicas.flatMap((replica) => [
      ...(replica.offsets[0] === replica.offsets[1] && replica.segmentCount === 0 ? [] : replica.offsets),
      ...replica.points.filter((point) => point !== null),
      ...replica.ranges.flatMap(([, start, end]) => [start, end]),
    ]);
    this.width = width;
    this.stops = [...new Set(named)].map(BigInt).sort((one, other) => (one < other ? -1 : 1));
    let reached = 0;
    const distances = this.stops.map((stop, rank) => {
      const gap = rank === 0 ? 0 : Number(stop - this.stops[rank - 1]);
      reached += isToScale || gap === 0 ? gap : 3 + Math.log2(gap) + gap ** 0.25 / (1 + gap ** 0.25 / 12);
      return reached;
    });
    this.places = distances.map((distance) => MARGIN + (distance / (reached || 1)) * (width - 2 * MARGIN));
  }

  /** @param {string} text An offset. */
  x(text) {
    const offset = BigInt(text);
    const next = this.stops.findIndex((stop) => stop >= offset);
    if (next <= 0) return this.places.at(next) ?? MARGIN;
    const share = Number(offset - this.stops[next - 1]) / Number(this.stops[next] - this.stops[next - 1]);
    return this.places[next - 1] + share * (this.places[next] - this.places[next - 1]);
  }

  /**
   * Where a label starts that is centred on `x`, and stays within the picture.
   * @param {number} x
   * @param {string} label
   */
  labelStart(x, label) {
    return Math.max(0, Math.min(x - (label.length * LETTER) / 2, this.width - label.length * LETTER));
  }

  /** The offsets, from the last one back, as far as their labels fit. */
  draw() {
    const drawing = svg("svg", { class: "axis", width: this.width, height: 22, "aria-hidden": "true" });
    let free = Number.POSITIVE_INFINITY;
    for (let rank = this.stops.length - 1; rank >= 0; rank--) {
      const [label, x] = [String(this.stops[rank]), this.places[rank]];
      const start = this.labelStart(x, label);
      if (start + label.length * LETTER > free) continue;
      free = start - 6;
      drawing.append(svg("text", { x: start, y: 12 }, label), svg("line", { x1: x, x2: x, y1: 16, y2: 22 }));
    }
    return drawing;
  }
}
