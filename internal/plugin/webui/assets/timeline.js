/** @import {Overview, Select} from "./types" */
import { button, fill, h, whenChanged } from "./dom.js";
import { current, duration, mark, phaseName } from "./format.js";

/**
 * A row for each task, with a bar for each round that has run.
 * @param {Select} select
 */
export function createTimeline(select) {
  const axis = h("div", "track"),
    rows = h("div");
  const element = h("div", "timeline", h("div", "lane axis", h("span"), axis), rows);

  /**
   * @param {Overview} overview
   * @param {string | undefined} selected
   */
  function update(overview, selected) {
    const now = Date.now();
    const times = overview.tasks
      .flatMap((task) => task.rounds)
      .flatMap(({ started, ended }) => (started ? [Date.parse(started), ended ? Date.parse(ended) : now] : []));
    const start = Math.min(now, ...times),
      length = Math.max(Math.max(start, ...times) - start, 400);
    // Bars are placed by these variables, so the passing of time redraws none of them.
    element.style.setProperty("--length", String(length));
    element.style.setProperty("--now", String(now - start));
    fill(axis, ...[0, 1, 2, 3].map((quarter) => h("span", "", duration((length * quarter) / 4))));

    while (rows.children.length > overview.tasks.length) rows.lastChild?.remove();
    overview.tasks.forEach((task, i) => {
      const row = rows.children.item(i) ?? rows.appendChild(h("div", "lane"));
      row.classList.toggle("selected", task.id === selected);
      whenChanged(row, [task, start], () =>
        fill(
          row,
          button(
            "label",
            () => select(task.id),
            mark(current(task)?.phase ?? "Pending"),
            h("span", "name", task.title),
          ),
          h(
            "div",
            "track",
            ...task.rounds.map((round) => {
              if (!round.started) return null;
              const bar = button(`bar ${round.phase}${round.superseded ? " old" : ""}`, () =>
                select(task.id, round.round),
              );
              const result = round.outcome ?? phaseName(round.phase);
              bar.title = `${round.name}: ${result}${round.abandoned ? ", abandoned" : ""}`;
              bar.ariaLabel = bar.title;
              bar.style.setProperty("--from", String(Date.parse(round.started) - start));
              bar.style.setProperty("--to", round.ended ? String(Date.parse(round.ended) - start) : "var(--now)");
              return bar;
            }),
          ),
        ),
      );
    });
  }
  return { element, update };
}
