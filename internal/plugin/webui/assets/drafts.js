/** @import {Line} from "./types" */
import { fill, h } from "./dom.js";

/** How much of the end of a draft is drawn. */
const kept = 20000;

/**
 * The texts that are still being written. Each goes when the line that settles it comes.
 * @param {(line: Line) => string} titleOf
 */
export function createDrafts(titleOf) {
  /** @type {Map<string, Line>} */
  const drafts = new Map();
  const element = h("div");
  return {
    element,
    clear: () => drafts.clear(),
    /** @param {Line} line */
    add(line) {
      if (line.settles) drafts.delete(line.settles);
      if (!line.draft) return;
      const text = (drafts.get(line.draft)?.text ?? "") + line.text;
      drafts.set(line.draft, { ...line, text: text.length > kept ? "…" + text.slice(-kept) : text });
    },
    draw() {
      const items = [...drafts.values()].map((line) =>
        h("div", `line ${line.kind} draft`, h("div", "who", `${titleOf(line)}, so far`), h("pre", "", line.text)),
      );
      fill(element, ...items);
    },
  };
}
