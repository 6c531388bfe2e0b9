import { takeToken } from "./api.js";
import { fill, h, link } from "./dom.js";
import { showList } from "./list.js";
import { showWorkflow } from "./workflow.js";

let page = new AbortController();

/** The address is "#" for the list, or "#KIND/NAME". */
function route() {
  takeToken();
  page.abort();
  page = new AbortController();
  const ref = location.hash.slice(1);
  const problem = Object.assign(h("p", "problem"), { role: "alert" });
  const report = (/** @type {string} */ message) => fill(problem, message);
  const crumb = h("span", "crumb", ref.split("/")[1]);
  document.title = ref ? `${crumb.textContent} · Belay` : "Belay";
  fill(
    document.body,
    h("nav", "", link("", Object.assign(h("img"), { src: "icon.svg", alt: "" }), "Belay"), crumb),
    problem,
    ref ? showWorkflow(ref, page.signal, report) : showList(page.signal, report),
  );
}

addEventListener("hashchange", route);
route();
