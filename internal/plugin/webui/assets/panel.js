/** @import {Overview, Question, Round, Select, Task} from "./types" */
import { act } from "./api.js";
import { ask, button, fill, h, whenChanged } from "./dom.js";
import { badge, current, hasEnded, mark, usageFacts } from "./format.js";
import { createTranscript } from "./transcript.js";

/**
 * One round of one task: how it stands, its question and its conversation.
 * @param {AbortSignal} signal
 * @param {Select} select
 */
export function createPanel(signal, select) {
  const header = h("header"),
    question = h("div"),
    holder = h("div", "holder");
  let reading = new AbortController();

  /**
   * @param {Overview} overview
   * @param {Task} task
   * @param {number | undefined} number
   */
  function update(overview, task, number) {
    const round = task.rounds.find((each) => each.round === number) ?? current(task);
    /** @param {number} [turn] */
    const rewind = async (turn) => {
      const where = turn ? `turn ${turn} of ${round?.name}` : `before ${round?.name}`;
      const warning =
        "Results and workspace files go back to that moment, and the work runs again from there, " +
        "which costs tokens. The history keeps what is undone.";
      if (await ask(`Rewind to ${where}?`, warning, "Rewind"))
        await act(overview, { verb: "rewind", task: task.id, round: round?.round, turn });
    };
    const rewindable = Boolean(round?.started) && !round?.abandoned && !task.createdBy;

    whenChanged(header, [task, round?.round], () =>
      fill(
        header,
        h(
          "div",
          "title",
          h("h2", "", task.title),
          badge(round?.phase ?? "Pending"),
          round?.outcome && h("span", "outcome", round.outcome),
          h("div", "actions", rewindable && button("", () => rewind(), "Rewind")),
        ),
        task.rounds.length > 1 &&
          h(
            "div",
            "tabs",
            ...task.rounds.map((each) =>
              Object.assign(
                button(
                  each.abandoned ? "abandoned" : "",
                  () => select(task.id, each === current(task) ? undefined : each.round),
                  mark(each.phase),
                  `Round ${each.round}`,
                ),
                { ariaPressed: String(each === round), title: each.abandoned ? "Abandoned" : each.name },
              ),
            ),
          ),
        round && usageFacts(round),
        round?.message &&
          !round.question &&
          h(
            "p",
            round.phase === "Failed" ? "why bad" : "why",
            [round.reason, round.message].filter(Boolean).join(": "),
          ),
      ),
    );
    whenChanged(question, [round?.uid, round?.question], () =>
      fill(question, round?.question && answerForm(round, round.question)),
    );

    // A transcript's stream ends with its round, and one that was skipped may yet come back.
    const skipped = round && !round.started && hasEnded(round.phase);
    whenChanged(holder, [overview.uid, round?.name, round?.round, round?.runID, skipped, rewindable], () => {
      reading.abort();
      reading = new AbortController();
      fill(
        holder,
        round && createTranscript(round, AbortSignal.any([signal, reading.signal]), rewindable ? rewind : undefined),
      );
    });
  }
  return { element: h("aside", "panel", header, question, holder), update };
}

/**
 * @param {Round} round
 * @param {Question} question
 */
function answerForm(round, question) {
  const outcomes = question.outcomes ?? [];
  const label = outcomes.length > 0 ? "A comment, if you like" : "Your answer";
  const text = Object.assign(h("textarea"), { placeholder: label, ariaLabel: label, rows: 2 });
  /** @param {string} [outcome] */
  const send = async (outcome) => {
    form.disabled = true;
    await act(round, { verb: "answer", answer: { question: question.id, outcome, text: text.value } });
    form.disabled = false;
  };
  const verbs = new Map([
    ["approved", "Approve"],
    ["rejected", "Reject"],
  ]);
  const form = h(
    "fieldset",
    "ask",
    h("pre", "", question.text),
    text,
    h(
      "div",
      "actions",
      ...outcomes.map((outcome, i) =>
        button(i === 0 ? "primary" : "", () => send(outcome), verbs.get(outcome) ?? outcome),
      ),
      outcomes.length === 0 && button("primary", () => send(), "Answer"),
    ),
  );
  return form;
}
