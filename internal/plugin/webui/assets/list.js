/** @import {Summary} from "./types" */
import { follow, refOf } from "./api.js";
import { fill, h, link, whenChanged } from "./dom.js";
import { badge, cost, elapsed, tokens } from "./format.js";

/** The most rows at once. The filter reaches the rest. */
const most = 300;

/**
 * The namespace's workflows and lone tasks.
 * @param {AbortSignal} signal
 * @param {(message: string) => void} report
 */
export function showList(signal, report) {
  /** @type {Summary[]} */
  let roots = [];
  const title = h("h1"),
    rows = h("tbody"),
    note = h("p", "muted");
  const filter = Object.assign(h("input"), {
    type: "search",
    placeholder: "Filter by name or phase",
    ariaLabel: "Filter",
    oninput: draw,
  });

  function draw() {
    const found = roots.filter((root) =>
      `${root.name} ${root.phase}`.toLowerCase().includes(filter.value.toLowerCase()),
    );
    whenChanged(rows, found, () => fill(rows, ...found.slice(0, most).map(row)));
    fill(
      note,
      roots.length === 0 && 'There are none yet. Start one with "kubectl belay run -f FILE".',
      found.length > most && `These are the newest ${most} of ${found.length}.`,
    );
  }

  follow(
    "roots",
    "",
    signal,
    (listing) => {
      roots = listing.roots;
      fill(title, "Workflows ", h("span", "muted", `in ${listing.namespace}`));
      draw();
    },
    report,
  );
  const headings = ["Name", "Phase", "Tasks", "Time", "Tokens", "Cost", "Age", "Message"];
  return h(
    "main",
    "list",
    h("header", "", title, filter),
    h("table", "", h("thead", "", h("tr", "", ...headings.map((text) => h("th", "", text)))), rows),
    note,
  );
}

/** @param {Summary} root */
function row(root) {
  const cells = [
    link(refOf(root), root.name),
    badge(root.phase),
    root.kind === "AgentTask" ? "lone task" : root.progress,
    elapsed(root),
    tokens(root.usage.totalTokens),
    cost(root.usage.cost),
    elapsed({ started: root.created }),
    root.message,
  ];
  return h("tr", "", ...cells.map((cell) => h("td", "", cell)));
}
