// Keeps the form, the address and the answer in step. The server reads every setting; this only carries them.

const $ = (selector) => document.querySelector(selector);
const form = $("#scenario");
const answer = $("#answer");
const settings = $("#settings");
const { start, model, sessions, input, output, experts, skew, strength } = form.elements;

const typingPause = 250; // ms after a key before the text is taken as meant
const editPause = 1000; // ms after which more of the same edit is a new step for Back

let asked = null; // the form's values for the answer that is shown, or on its way
let running = null; // aborts the requests in flight, which stops their simulations
let typing = 0;
let edit = { control: null, at: 0, stepped: false };

const controls = () => [...form.elements].filter((control) => control.name);

// values returns the form as a query, with the controls that are disabled.
export const values = () => new URLSearchParams(controls().map(({ name, value }) => [name, value]));

// state returns the query of what is shown, as the server wrote it.
export const state = () => settings.firstElementChild.dataset.state;

// load puts what the server sends into an element. If the server is gone, it marks the page as stale and returns null.
export async function load(element, url, options) {
  try {
    const response = await fetch(url, options);
    element.innerHTML = await response.text();
    return response;
  } catch {
    if (!options.signal?.aborted) setGone(true);
    return null;
  }
}

function setGone(gone) {
  $("#gone").hidden = !gone;
  document.body.classList.toggle("stale", gone);
  if (!gone) return;
  asked = null;
  setStatus("No answer", true);
  for (const button of document.querySelectorAll(".downloads button, #pin")) button.disabled = true;
}

function setStatus(text, failed = false) {
  $("#status a").textContent = text;
  $("#status").classList.toggle("failure", failed);
}

// go shows a query, as a new step in the browser's history.
export function go(query) {
  edit.control = null;
  return show(query, { refill: true, step: true });
}

// follow shows what the controls hold. One drag, or one burst of typing, is one step.
function follow() {
  clearTimeout(typing);
  if (String(values()) === asked) return;
  show(values(), { step: !edit.stepped });
}

async function show(query, { refill = false, step = false, read = false }) {
  clearTimeout(typing);
  running?.abort();
  const { signal } = (running = new AbortController());
  const began = performance.now();
  asked = String(query);
  answer.ariaBusy = "true";
  setStatus("Simulating…");
  if (read || (await load(settings, `/settings?${query}`, { signal }))) {
    setGone(false);
    applySettings(refill);
    record(step);
    document.dispatchEvent(new Event("settings"));
    const response = await load(answer, `/answer?${state()}`, { signal });
    if (response) applyAnswer(response, performance.now() - began);
  }
  if (signal.aborted) return;
  running = null;
  answer.ariaBusy = "false";
  if (asked !== null && new URLSearchParams(asked).get("strength") !== strength.value) follow();
}

function record(step) {
  const address = `?${state()}`;
  if (location.search === address) return;
  history[step ? "pushState" : "replaceState"](null, "", address);
  edit.stepped = true;
}

// applySettings enables the controls that apply. Refilling them would undo what the user is typing, so it is asked for.
function applySettings(refill) {
  const { pasted, dense } = settings.firstElementChild.dataset;
  if (refill) {
    const query = new URLSearchParams(state());
    for (const control of controls()) if (control.type !== "hidden") control.value = query.get(control.name);
    asked = String(values());
  }
  Object.assign(model.querySelector("[value=pasted]"), { hidden: !pasted, textContent: `${pasted} (pasted)` });
  for (const part of [...form.querySelectorAll(".routing"), experts]) part.disabled = dense !== undefined;
  input.disabled = output.disabled = sessions.value !== "";
  $("#sessions-hint").hidden = sessions.value === "";
  $("#start-hint").textContent = start.selectedOptions[0].title;
  $("output").value = strength.value;
}

function applyAnswer(response, elapsed) {
  document.title = answer.querySelector("[data-title]")?.dataset.title ?? "moesim";
  setStatus(response.ok ? `Simulated in ${Math.round(elapsed)} ms` : "Cannot be simulated: see why", !response.ok);
  for (const old of form.querySelectorAll(".problem")) old.remove();
  for (const control of controls()) {
    const problem = answer.querySelector(`[data-field="${control.name}"]`);
    control.ariaInvalid = problem !== null;
    if (problem) control.closest(".row")?.after(problem.cloneNode(true)); // for a phone, where the answer is out of sight
  }
  $("#download-report").disabled = $("#pin").disabled = !response.ok;
  $("#download-scenario").disabled = response.status === 422; // one that is only too slow can be had
}

document.addEventListener("input", ({ target }) => {
  if (target.form !== form) return;
  const now = performance.now();
  edit = { control: target, at: now, stepped: edit.stepped && edit.control === target && now - edit.at < editPause };
  if (target === experts) skew.value = ""; // a kind of popularity would take the loads' place
  if (target === strength) {
    $("output").value = strength.value;
    if (!running) follow(); // during a drag each run may finish, so that the figures move
  } else if (target.localName !== "select") {
    clearTimeout(typing);
    typing = setTimeout(follow, typingPause);
  }
});

document.addEventListener("change", ({ target }) => {
  if (target === start) go(new URLSearchParams([...values()].filter(([name]) => name === "start" || name === "pin")));
  else if (target.form === form) follow();
});

form.addEventListener("submit", (event) => {
  if (event.submitter.id !== "enter") return;
  event.preventDefault();
  follow();
  edit.control = null;
});

addEventListener("popstate", () => {
  edit.control = null;
  if (location.search !== `?${state()}`) show(location.search.slice(1), { refill: true });
});

$("#gone button").addEventListener("click", () => show(values(), { step: true }));

show(state(), { refill: true, read: true });
