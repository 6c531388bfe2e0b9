/** @import {Phase, Summary, Task} from "./types" */
import { h } from "./dom.js";

/** @type {Record<Phase, string>} */
const marks = {
  Pending: "○",
  Blocked: "○",
  Running: "●",
  WaitingInput: "?",
  Suspended: "‖",
  Completed: "✓",
  Failed: "✕",
  Cancelled: "■",
  Skipped: "–",
};

/** @param {Phase} phase */
export const mark = (phase) => h("span", `mark ${phase}`, marks[phase]);

/** @param {Phase} phase */
export const phaseName = (phase) => (phase === "WaitingInput" ? "Waiting for input" : phase);

/** @param {Phase} phase */
export const badge = (phase) => h("span", `badge ${phase}`, mark(phase), phaseName(phase));

/** @param {Phase} phase */
export const hasEnded = (phase) => ["Completed", "Failed", "Cancelled", "Skipped"].includes(phase);

/**
 * The round that stands for a task. After a rewind it need not be the last.
 * @param {Task} task
 */
export const current = (task) => task.rounds.findLast((round) => !round.superseded);

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const money = new Intl.NumberFormat("en", {
  maximumFractionDigits: 2,
  maximumSignificantDigits: 2,
  roundingPriority: "morePrecision",
});

/** @param {number | undefined} count */
export const tokens = (count) => (count ? compact.format(count) : "");

/**
 * Cost is in the currency of the AgentModel's prices, which has no name.
 * @param {number | string | undefined} amount
 */
export const cost = (amount) => (amount ? money.format(Number(amount)) : "");

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const tenths = Math.round(Math.max(milliseconds, 0) / 100);
  const seconds = Math.floor(tenths / 10),
    minutes = Math.floor(seconds / 60),
    hours = Math.floor(minutes / 60);
  if (seconds < 10) return `${tenths / 10}s`;
  if (minutes < 1) return `${seconds}s`;
  if (hours < 1) return `${minutes}m ${seconds % 60}s`;
  return hours < 48 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d`;
}

/**
 * How long something has run. It keeps counting until that ends.
 * @param {Pick<Summary, "started" | "ended">} work
 */
export function elapsed({ started, ended }) {
  if (!started) return "";
  const element = h("time", "", duration((ended ? Date.parse(ended) : Date.now()) - Date.parse(started)));
  if (!ended) element.dateTime = started;
  return element;
}

setInterval(() => {
  for (const element of document.querySelectorAll("time")) {
    if (element.dateTime) element.textContent = duration(Date.now() - Date.parse(element.dateTime));
  }
}, 1000);

/** @param {[string, Node | string | undefined][]} pairs */
export function facts(...pairs) {
  return h(
    "dl",
    "facts",
    ...pairs.map(([name, value]) => value && h("div", "", h("dt", "", name), h("dd", "", value))),
  );
}

/** @param {Summary} work */
export function usageFacts(work) {
  return facts(
    ["Time", elapsed(work)],
    ["Model calls", work.usage.calls?.toString()],
    ["Tokens", tokens(work.usage.totalTokens)],
    ["Cost", cost(work.usage.cost)],
  );
}
