/** @import {Action, Overview, Phase, Select} from "./types" */
import { act, follow } from "./api.js";
import { ask, button, fill, h, whenChanged } from "./dom.js";
import { badge, current, hasEnded, phaseName, usageFacts } from "./format.js";
import { createGraph } from "./graph.js";
import { createPanel } from "./panel.js";
import { createTimeline } from "./timeline.js";

/**
 * One workflow or lone task.
 * @param {string} ref
 * @param {AbortSignal} signal
 * @param {(message: string) => void} report
 */
export function showWorkflow(ref, signal, report) {
  /** @type {Overview | undefined} */
  let overview;
  /** @type {{id: string, round?: number} | undefined} */
  let selected;
  /** @type {Select} */
  const select = (id, round) => {
    selected = { id, round };
    draw();
  };
  const views = { Graph: createGraph(select), Timeline: createTimeline(select) };
  let view = views.Graph;
  const panel = createPanel(signal, select),
    header = h("header"),
    tabs = h("div", "tabs"),
    stage = h("section", "stage", tabs, view.element);

  for (const [name, each] of Object.entries(views)) {
    const tab = button(
      "",
      () => {
        view.element.replaceWith(each.element);
        view = each;
        for (const other of tabs.children) other.ariaPressed = String(other === tab);
        draw();
      },
      name,
    );
    tabs.append(Object.assign(tab, { ariaPressed: String(each === view) }));
  }

  function draw() {
    if (!overview) return;
    const now = overview,
      phases = now.tasks.map((task) => current(task)?.phase ?? "Pending");
    const task = now.tasks.find(({ id }) => id === selected?.id) ?? mostUrgent(now, phases);
    if (task && task.id !== selected?.id) selected = { id: task.id };
    whenChanged(header, [{ ...now, tasks: 0, edges: 0 }, phases], () => fill(header, ...heading(now, phases)));
    view.update(now, task?.id);
    if (task) panel.update(now, task, selected?.round);
  }

  follow(
    "overview",
    ref,
    signal,
    (data) => {
      overview = data;
      report(data.warning ?? "");
      draw();
    },
    report,
  );
  const timer = setInterval(() => view === views.Timeline && overview && !hasEnded(overview.phase) && draw(), 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
  return h("main", "workflow", header, stage, panel.element);
}

/**
 * The task to show first.
 * @param {Overview} overview
 * @param {Phase[]} phases
 */
function mostUrgent(overview, phases) {
  const places = [
    phases.indexOf("WaitingInput"),
    phases.indexOf("Failed"),
    phases.indexOf("Running"),
    phases.lastIndexOf("Completed"),
  ];
  return overview.tasks.at(places.find((place) => place >= 0) ?? 0);
}

/**
 * @param {Overview} overview
 * @param {Phase[]} phases
 */
function heading(overview, phases) {
  /**
   * @param {string} label
   * @param {Action["verb"]} verb
   * @param {string} [warning]
   */
  const action = (label, verb, warning) =>
    button(
      "",
      async () => {
        if (!warning || (await ask(`${label} ${overview.name}?`, warning, `${label} it`)))
          await act(overview, { verb });
      },
      label,
    );
  const open = !hasEnded(overview.phase);

  /** @type {Phase[]} */
  const order = [
    "Completed",
    "Skipped",
    "Failed",
    "Cancelled",
    "WaitingInput",
    "Suspended",
    "Running",
    "Pending",
    "Blocked",
  ];
  const counts = order
    .map((phase) => ({ phase, count: phases.filter((each) => each === phase).length }))
    .filter(({ count }) => count > 0);
  const bar = h(
    "div",
    "progress",
    ...counts.map(({ phase, count }) => {
      const part = h("span", phase);
      part.style.flexGrow = String(count);
      return part;
    }),
  );
  return [
    h(
      "div",
      "title",
      h("h1", "", overview.name),
      badge(overview.phase),
      usageFacts(overview),
      h(
        "div",
        "actions",
        (overview.phase === "Failed" || overview.phase === "Cancelled" || phases.includes("Failed")) &&
          action("Retry", "retry"),
        overview.suspend ? action("Resume", "resume") : open && action("Suspend", "suspend"),
        open &&
          action(
            "Cancel",
            "cancel",
            "Running tasks and their tools are stopped. Finished results stay, and a retry goes on from here.",
          ),
      ),
    ),
    bar,
    h(
      "div",
      "legend",
      ...counts.map(({ phase, count }) => h("span", phase, `${count} ${phaseName(phase).toLowerCase()}`)),
      h("p", overview.phase === "Failed" ? "why bad" : "why", overview.message),
    ),
  ];
}
