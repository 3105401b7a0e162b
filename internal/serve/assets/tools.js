// The tools above the answer: the pin, and the panels of which one at a time is open.

import { go, load, state, values } from "./page.js";

const $ = (selector) => document.querySelector(selector);
const openers = [...document.querySelectorAll(".tools [aria-controls]")];

let filling = null; // aborts the request for a panel's content

// open shows the panel of an id, or none, and fetches its content.
function open(id) {
  for (const opener of openers) {
    const panel = document.getElementById(opener.getAttribute("aria-controls"));
    panel.hidden = panel.id !== id;
    opener.ariaExpanded = !panel.hidden;
  }
  refill();
}

async function refill() {
  filling?.abort();
  const content = $(".panel:not([hidden]) [data-from]");
  if (!content) return;
  const { signal } = (filling = new AbortController());
  if (content.dataset.waiting) content.textContent = content.dataset.waiting;
  content.ariaBusy = "true";
  await load(content, `${content.dataset.from}?${state()}`, { signal });
  if (!signal.aborted) content.ariaBusy = "false";
}

// Remedies take seconds to find, so a change closes them in place of finding them again.
let explainsNext = false;
document.addEventListener("settings", () => {
  if (explainsNext || $("#remedies").hidden) refill();
  else open(null);
  explainsNext = false;
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (openers.includes(button)) {
    open(button.ariaExpanded === "true" ? null : button.getAttribute("aria-controls"));
  } else if (button?.dataset.query) {
    explainsNext = button.matches("#remedies .actions button");
    if (button.matches("#other-layouts button")) open(null);
    $("#answer").focus({ preventScroll: true }); // the button is about to go
    go(button.dataset.query);
  } else if (button?.dataset.edit) {
    open("any-key");
    $("#assignment").value = button.dataset.edit;
    $("#assignment").focus();
  }
});

$("#pin").addEventListener("click", () => {
  const query = new URLSearchParams(state());
  query.delete("pin");
  query.set("pin", String(query));
  go(query);
});

$("#any-key").addEventListener("submit", (event) => {
  event.preventDefault();
  const query = values();
  query.append("set", $("#assignment").value);
  go(query);
  $("#assignment").select();
});

$("#paste").addEventListener("submit", async (event) => {
  event.preventDefault();
  const response = await load($("#reading"), `/paste?${values()}`, { method: "POST", body: $("#pasted").value });
  if (response?.ok) go($("[data-read]").dataset.read);
});
