// Starts the page, and follows its links. What is shown depends on the address alone, so a link survives a reload.

import { loadMap, loadReplicas } from "./data.js";
import { byId } from "./dom.js";
import { addCopyButtons, addFilters, clearFilters } from "./findings.js";
import { PartitionMap } from "./map.js";
import { showPicture } from "./picture.js";

document.documentElement.classList.add("has-scripts");
addFilters();
addCopyButtons();
const mapData = await loadMap();
const [, nodeNames, partitionRows] = mapData;
const partitionMap = new PartitionMap(mapData);
const partitionSection = byId("partitions", HTMLDetailsElement);

/**
 * @param {number} row
 * @param {number} finding
 */
async function selectPartition(row, finding) {
  const [key] = partitionRows[row];
  partitionMap.select(key);
  const replicas = await loadReplicas(mapData, row);
  if (partitionMap.selected === key) showPicture(key, replicas, nodeNames, finding);
}

/** @param {HTMLElement} target */
function reveal(target) {
  if (target.hidden) clearFilters();
  for (let around = target.closest("details"); around; around = around.parentElement?.closest("details") ?? null) {
    around.open = true;
  }
  target.scrollIntoView();
  target.focus({ preventScroll: true });
}

/** `#partition/NAME`, `#partition/NAME/finding-N`, or an element's id. */
async function follow() {
  const [id, name, finding] = location.hash.slice(1).split("/");
  if (id !== "partition") {
    const target = document.getElementById(id);
    return target && reveal(target);
  }
  const wanted = new URLSearchParams(`name=${name}`).get("name");
  const row = partitionRows.findIndex(([key]) => key === wanted);
  const isFromMap = partitionMap.element.contains(document.activeElement);
  partitionSection.open = true;
  if (row >= 0) await selectPartition(row, Number(finding?.replace("finding-", "") ?? 0));
  else byId("picture", HTMLElement).replaceChildren(`This report has no partition ${wanted}.`);
  if (isFromMap) return;
  partitionSection.scrollIntoView();
  byId("picture", HTMLElement).focus({ preventScroll: true });
}

// A closed section has no width to draw in.
partitionSection.addEventListener("toggle", () => dispatchEvent(new Event("resize")));
addEventListener("hashchange", follow);
// A link to where the address already points changes nothing by itself.
document.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLAnchorElement && target.hash === location.hash) follow();
});
if (partitionRows.length > 0) await selectPartition(0, 0);
await follow();
document.documentElement.classList.add("is-ready");
