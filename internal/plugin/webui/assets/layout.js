/** @import {Overview, Edge} from "./types" */
import { Graph, layout as dagre } from "./vendor/dagre.js";

/** @typedef {{x: number, y: number}} Point */
/** @typedef {Point & {width: number, height: number}} Box */
/** @typedef {{points: Point[], label?: string, labelAt?: Point}} Path */

const card = { width: 220, height: 78 },
  tile = { width: 118, height: 26 },
  end = { width: 120, height: 28 };
const gap = 5,
  padding = 10,
  caption = 22,
  columns = 6;
/** More tasks than this at one depth become one box of tiles, which keeps a large graph readable. */
const widest = 6;
/** Layout takes time for each depth that an edge crosses. Past this many in all, the longest edges go straight. */
const crossings = 1500;

/**
 * Leaves out each blocker's edge that a longer path implies.
 * @param {Overview} overview
 */
function essential(overview) {
  /** Sets of tasks, as bits: a task itself, all that it follows, and all that its blockers follow. */
  const sets = new Map(overview.tasks.map((task, i) => [task.id, { self: 1n << BigInt(i), all: 0n, implied: 0n }]));
  for (const task of overview.tasks) {
    const own = sets.get(task.id);
    for (const blocker of (task.blockedBy ?? []).map((id) => sets.get(id))) {
      if (!own || !blocker) continue;
      own.implied |= blocker.all;
      own.all |= blocker.all | blocker.self;
    }
  }
  return overview.edges.filter(
    ({ from, to, label }) => label || !((sets.get(from)?.self ?? 0n) & (sets.get(to)?.implied ?? 0n)),
  );
}

/**
 * Places an overview's tasks and edges. It depends only on how they are joined.
 * @param {Overview} overview
 */
export function layout(overview) {
  /** The node of each task, and the tasks of each node. A node without any is an end of a transition. */
  const nodeOf = /** @type {Map<string, string>} */ (new Map()),
    members = /** @type {Map<string, string[]>} */ (new Map());
  const depthOf = new Map(overview.tasks.map((task) => [task.id, task.depth]));
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ nodesep: 28, ranksep: 44, edgesep: 12, marginx: 24, marginy: 24, ranker: "tight-tree" });
  /**
   * @param {string[]} ids
   * @param {{width: number, height: number}} size
   */
  const add = (ids, size) => {
    const node = `n${members.size}`;
    members.set(node, ids);
    for (const id of ids) nodeOf.set(id, node);
    graph.setNode(node, { ...size });
    return node;
  };
  for (const level of Map.groupBy(overview.tasks, (task) => task.depth).values()) {
    if (level.length <= widest) level.forEach((task) => add([task.id], card));
    else
      add(
        level.map((task) => task.id),
        {
          width: 2 * padding + columns * (tile.width + gap) - gap,
          height: caption + 2 * padding + Math.ceil(level.length / columns) * (tile.height + gap) - gap,
        },
      );
  }

  /** @param {Edge} edge */
  const span = (edge) => (depthOf.get(edge.to) ?? Infinity) - (depthOf.get(edge.from) ?? -Infinity);
  /** @param {Edge} edge */
  const length = (edge) => (Number.isFinite(span(edge)) ? Math.abs(span(edge)) : 1);
  const edges = new Map(
    essential(overview)
      .toSorted((a, b) => length(a) - length(b))
      .map((edge) => {
        const [from, to] = [edge.from, edge.to].map((id) => nodeOf.get(id) ?? add([id], end));
        return [
          JSON.stringify([from, to, edge.label]),
          { from, to, label: edge.label, back: span(edge) < 0, length: length(edge) },
        ];
      }),
  );
  let budget = crossings;
  for (const [name, edge] of edges) {
    if ((budget -= Math.max(edge.length - 1, 0)) < 0) break;
    // An edge that leads back is laid out forwards, so that it cannot change the order of the tasks.
    const [from, to] = edge.back ? [edge.to, edge.from] : [edge.from, edge.to];
    graph.setEdge(
      from,
      to,
      edge.label ? { width: 7 * edge.label.length + 12, height: 16, labelpos: "c" } : { weight: 4 },
      name,
    );
  }
  dagre(graph, { disableOptimalOrderHeuristic: members.size > 150 });

  /** @type {Map<string, Box>} */
  const boxes = new Map();
  /** @type {(Box & {count: number})[]} */
  const groups = [];
  for (const [node, ids] of members) {
    const { x, y, width, height } = graph.node(node),
      box = { x: x - width / 2, y: y - height / 2, width, height };
    if (ids.length > 1) groups.push({ ...box, count: ids.length });
    ids.forEach((id, i) =>
      boxes.set(
        id,
        ids.length === 1
          ? box
          : {
              ...tile,
              x: box.x + padding + (i % columns) * (tile.width + gap),
              y: box.y + padding + caption + Math.floor(i / columns) * (tile.height + gap),
            },
      ),
    );
  }
  /** @type {Path[]} */
  const paths = [...edges].map(([name, { from, to, label, back }]) => {
    const laid = back ? graph.edge(to, from, name) : graph.edge(from, to, name);
    if (laid) return { points: back ? laid.points.toReversed() : laid.points, label, labelAt: laid };
    const [a, b] = [graph.node(from), graph.node(to)];
    return {
      points: [
        { x: a.x + a.width / 2, y: a.y },
        { x: Math.max(a.x, b.x) + card.width, y: (a.y + b.y) / 2 },
        { x: b.x + b.width / 2, y: b.y },
      ],
      label,
    };
  });
  const { width, height } = graph.graph();
  return {
    boxes,
    groups,
    paths,
    width: Number(width),
    height: Number(height),
    isTile: (/** @type {Box} */ box) => box.height === tile.height,
  };
}
