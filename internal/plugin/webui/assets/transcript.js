/** @import {Line, Round} from "./types" */
import { follow, refOf } from "./api.js";
import { button, fill, h } from "./dom.js";
import { createDrafts } from "./drafts.js";

/** How many lines, and how much of each, are drawn before the user asks for more. */
const page = 200,
  preview = 1500;

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

/** @type {Partial<Record<Line["kind"], string>>} */
const names = {
  system: "Instructions",
  user: "Prompt",
  assistant: "Agent",
  result: "Result of",
  stderr: "Standard error",
  stdout: "Standard output",
  question: "Question",
  answer: "Answer",
  output: "Output",
  job: "Job",
};

/**
 * A round's conversation, which grows while it runs.
 * @param {Round} round @param {AbortSignal} signal @param {((turn: number) => void) | undefined} rewind
 */
export function createTranscript(round, signal, rewind) {
  /** @type {(Line & {opensTurn: boolean})[]} */
  let lines = [];
  /** The lines from this one on are drawn, unless that is yet to come. */
  let from = 0,
    to = 0,
    turn = 0,
    scheduled = false;
  const list = h("div"),
    problem = h("p", "problem");
  const drafts = createDrafts(titleOf);
  const earlier = button(
    "more",
    () => {
      const next = Math.max(from - page, 0);
      list.prepend(...lines.slice(next, from).flatMap(draw));
      from = next;
      earlier.hidden = from === 0;
    },
    "Show earlier",
  );
  earlier.hidden = true;
  const element = h("div", "transcript", problem, earlier, list, drafts.element);

  /** @param {Line & {opensTurn: boolean}} line */
  function draw(line) {
    const time = h("span", "muted", clock.format(Date.parse(line.time))),
      number = line.turn ?? 0;
    if (line.kind === "attempt" || line.kind === "end") {
      return [
        h(
          "div",
          `rule ${line.kind === "end" ? line.title : "attempt"}`,
          h("b", "", line.title),
          h("span", "text", line.text),
          time,
        ),
      ];
    }
    const title = titleOf(line);
    const item = h(
      "div",
      `line ${line.kind}${line.isError ? " bad" : ""}${line.inherited ? " inherited" : ""}`,
      line.kind === "system" || (line.kind === "user" && number === 0)
        ? h("details", "", h("summary", "who", title), body(line.text ?? ""))
        : h("div", "", h("div", "who", title), body(line.text ?? "")),
    );
    if (!line.opensTurn) return [item];
    return [
      h(
        "div",
        "rule turn",
        h("b", "", `Turn ${number}`),
        h("span", "text", line.inherited && "inherited"),
        rewind && line.runID === round.runID && button("quiet", () => rewind(number), "Rewind to here"),
        time,
      ),
      item,
    ];
  }

  /** Draws what has come, and keeps the end in view unless the user has scrolled away. */
  function catchUp() {
    scheduled = false;
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
    if (lines.length - to > page || to === 0) {
      from = Math.max(lines.length - page, 0);
      to = from;
      fill(list);
      earlier.hidden = from === 0;
    }
    list.append(...lines.slice(to).flatMap(draw));
    to = lines.length;
    drafts.draw();
    if (atEnd) element.scrollTop = element.scrollHeight;
  }

  follow(
    "transcript",
    refOf(round),
    signal,
    (more, first) => {
      if (first) {
        [lines, to, turn] = [[], 0, 0];
        drafts.clear();
      }
      for (const line of more) {
        drafts.add(line);
        if (line.draft || line.kind === "dropped") continue;
        lines.push({ ...line, opensTurn: Boolean(line.turn) && line.turn !== turn });
        turn = line.kind === "attempt" ? 0 : (line.turn ?? turn);
      }
      if (!scheduled) requestAnimationFrame(catchUp);
      scheduled = true;
    },
    (message) => fill(problem, message),
  );
  return element;
}

/** @param {Line} line */
function titleOf(line) {
  return [names[line.kind], line.title].filter(Boolean).join(line.kind === "result" ? " " : ": ");
}

/** @param {string} text */
function body(text) {
  if (text.length <= preview) return h("pre", "", text);
  const short = h(
    "pre",
    "",
    text.slice(0, preview),
    "…\n",
    button("quiet", () => fill(short, text), `Show all ${text.length.toLocaleString()} characters`),
  );
  return short;
}
