/** @import {Overview, Select, Task} from "./types" */
/** @import {Box, Path} from "./layout.js" */
import { button, fill, h, svg, whenChanged } from "./dom.js";
import { cost, current, elapsed, mark, phaseName, tokens } from "./format.js";
import { layout } from "./layout.js";

/**
 * The tasks as a graph, with a dot for each round.
 * @param {Select} select
 */
export function createGraph(select) {
  const canvas = h("div", "canvas"),
    scroller = h("div", "scroller", canvas);
  /** @type {Map<string, {element: HTMLButtonElement, tile: boolean}>} */
  const nodes = new Map();
  let scale = 1,
    width = 0,
    height = 0;
  /** @param {number} to */
  const zoom = (to) => {
    scale = Math.min(Math.max(to, 0.1), 2);
    canvas.style.zoom = String(scale);
  };
  /**
   * @param {string} text
   * @param {string} ariaLabel
   * @param {() => number} to
   */
  const control = (text, ariaLabel, to) =>
    Object.assign(
      button("", () => zoom(to()), text),
      { ariaLabel },
    );
  const element = h(
    "div",
    "graph",
    scroller,
    h(
      "div",
      "zoom",
      control("−", "Zoom out", () => scale / 1.25),
      control("+", "Zoom in", () => scale * 1.25),
      control("Fit", "Fit the graph", () => Math.min(1, scroller.clientWidth / width, scroller.clientHeight / height)),
    ),
  );

  /** @param {Overview} overview */
  function arrange(overview) {
    const laid = layout(overview),
      first = width === 0,
      known = new Set(overview.tasks.map((task) => task.id));
    ({ width, height } = laid);
    nodes.clear();
    place(canvas, { x: 0, y: 0, width, height });
    const arrow = svg(
      "marker",
      { id: "arrow", viewBox: "0 0 10 10", refX: 9, refY: 5, markerWidth: 6, markerHeight: 6, orient: "auto" },
      svg("path", { d: "M0 0L10 5L0 10z" }),
    );
    fill(
      canvas,
      svg("svg", { width, height }, arrow, ...laid.paths.flatMap(drawPath)),
      ...laid.groups.map((group) => place(h("div", "group", `${group.count} tasks`), group)),
    );
    for (const [id, box] of laid.boxes) {
      const node = button("", () => select(id));
      if (known.has(id)) nodes.set(id, { element: node, tile: laid.isTile(box) });
      canvas.append(place(known.has(id) ? node : h("div", "terminal", id), box));
    }
    if (first) zoom(Math.max(Math.min(1, scroller.clientWidth / width), 0.6));
  }

  /**
   * @param {Overview} overview
   * @param {string | undefined} selected
   */
  function update(overview, selected) {
    const first = width === 0;
    whenChanged(canvas, [overview.tasks.map((task) => [task.id, task.depth]), overview.edges], () => arrange(overview));
    // Only this shows the edges that are not drawn: implied ones, and those of single tiles.
    const near = new Set(
      overview.edges.flatMap(({ from, to }) => (from === selected ? [to] : to === selected ? [from] : [])),
    );
    for (const task of overview.tasks) {
      const node = nodes.get(task.id);
      if (!node) continue;
      whenChanged(node.element, task, () => drawTask(node.element, task, node.tile));
      node.element.ariaPressed = String(task.id === selected);
      node.element.classList.toggle("near", near.has(task.id));
    }
    if (first) nodes.get(selected ?? "")?.element.scrollIntoView({ block: "center", inline: "center" });
  }
  return { element, update };
}

/**
 * @param {HTMLElement} element
 * @param {Box} box
 */
function place(element, box) {
  Object.assign(element.style, {
    left: `${box.x}px`,
    top: `${box.y}px`,
    width: `${box.width}px`,
    height: `${box.height}px`,
  });
  return element;
}

/**
 * A curve that is bent towards its inner points.
 * @param {Path} path
 */
function drawPath({ points, label, labelAt }) {
  const last = points.length - 1;
  const d = points
    .map(({ x, y }, i) => {
      if (i === 0 || i === last) return `${i === 0 ? "M" : "L"}${x} ${y}`;
      const next = points[i + 1],
        share = i + 1 === last ? 0.9 : 0.5;
      return `Q${x} ${y} ${x + (next.x - x) * share} ${y + (next.y - y) * share}`;
    })
    .join("");
  const line = svg("path", { d, class: label ? "edge transition" : "edge" });
  return label && labelAt ? [line, svg("text", { x: labelAt.x, y: labelAt.y }, label)] : [line];
}

/**
 * @param {HTMLElement} element
 * @param {Task} task
 * @param {boolean} tile
 */
function drawTask(element, task, tile) {
  const round = current(task),
    phase = round?.phase ?? "Pending";
  element.className = `node ${tile ? "tile" : "card"} ${phase}`;
  element.dataset.task = task.id;
  element.title = `${task.title}: ${phaseName(phase)}`;
  const name = h("span", "name", task.title);
  const rounds =
    task.rounds.length > 1 &&
    h(
      "span",
      "rounds",
      ...task.rounds.slice(-6).map((each) => h("i", each.superseded ? `${each.phase} old` : each.phase)),
    );
  if (tile) return fill(element, mark(phase), name, rounds);
  const used = [tokens(task.tokens) && `${tokens(task.tokens)} tokens`, cost(task.cost) && `cost ${cost(task.cost)}`]
    .filter(Boolean)
    .join(" · ");
  fill(
    element,
    h("span", "row", mark(phase), name, rounds),
    h(
      "span",
      "row muted",
      h("span", "state", round?.outcome ?? phaseName(phase)),
      round && elapsed(round),
      h("span", "agent", task.human ? "person" : task.agent),
    ),
    used && h("span", "row muted", used),
  );
}
