/** @import {Action, Streams, Summary} from "./types" */
import { ask } from "./dom.js";

/** Moves the secret from the address, where it could be seen or shared, to this origin's storage. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  localStorage.setItem("token", token);
  history.replaceState(null, "", "/");
}

/**
 * @param {string} path
 * @param {RequestInit} init
 */
async function call(path, init) {
  const response = await fetch(path, {
    ...init,
    headers: { Authorization: "Bearer " + localStorage.getItem("token") },
  }).catch(() => {
    throw new Error('The plugin does not answer. Is "kubectl belay ui" still running?');
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @param {Summary} object */
export function refOf(object) {
  return `${object.kind.toLowerCase()}/${object.name}`;
}

/**
 * Reads a stream until it ends or is aborted, and starts it again after an error. A hidden page
 * holds none open, since a browser gives all the tabs of one server only six connections.
 * @template {keyof Streams} Name
 * @param {Name} name @param {string} ref @param {AbortSignal} signal
 * @param {(data: Streams[Name], first: boolean) => void} onData
 * @param {(message: string) => void} onError is called with "" once all is well again
 */
export async function follow(name, ref, signal, onData, onError) {
  while (!signal.aborted) {
    const visit = new AbortController();
    const either = AbortSignal.any([signal, visit.signal]);
    document.addEventListener("visibilitychange", () => visit.abort(), { signal: either });
    try {
      if (document.hidden)
        await new Promise((resolve) => {
          either.onabort = resolve;
        });
      let first = true;
      for await (const line of lines(await call(`api/${name}?${new URLSearchParams({ ref })}`, { signal: either }))) {
        /** @type {{data: Streams[Name], error?: string}} */
        const frame = JSON.parse(line);
        either.throwIfAborted();
        if (frame.error) throw new Error(frame.error);
        if (first) onError("");
        onData(frame.data, first);
        first = false;
      }
      return;
    } catch (error) {
      if (either.aborted) continue;
      onError(messageOf(error));
      await new Promise((resolve) => setTimeout(resolve, 2000));
    } finally {
      visit.abort();
    }
  }
}

/** @param {Response} response */
async function* lines(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (reader) {
    const { value: chunk } = await reader.read();
    if (chunk === undefined) return;
    const parts = chunk.split("\n");
    parts[0] = rest + parts[0];
    rest = parts.pop() ?? "";
    yield* parts;
  }
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Does something to an object, and tells the user if that is refused.
 * @param {Summary} object
 * @param {Action} action
 */
export async function act(object, action) {
  try {
    await call("api/act", { method: "POST", body: JSON.stringify({ ...action, ref: refOf(object), uid: object.uid }) });
  } catch (error) {
    await ask(`Could not ${action.verb}`, messageOf(error));
  }
}
