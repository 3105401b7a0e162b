// Asks the server for a new answer whenever the form changes.

const form = document.querySelector("#scenario");
const answer = document.querySelector("#answer");
const status = document.querySelector("#status");
const { start, model, layouts, strength } = form.elements;

const typingPause = 400; // ms after a key before the text is taken as meant

let asked = null; // the query that is shown, or on its way
let running = null; // aborts the request in flight, which stops its simulation
let typing = 0;

async function update() {
  clearTimeout(typing);
  form.querySelector("#start-hint").textContent = start.selectedOptions[0].title;
  const dense = model.selectedOptions[0].hasAttribute("data-dense");
  for (const fieldset of form.querySelectorAll(".routing")) fieldset.disabled = dense;
  const query = new URLSearchParams(new FormData(form)).toString();
  if (query === asked) return;
  asked = query;

  running?.abort();
  const request = (running = new AbortController());
  answer.ariaBusy = "true";
  status.textContent = "Simulating…";
  const began = performance.now();
  try {
    const response = await fetch(`/answer?${query}`, { signal: request.signal });
    show(await response.text(), response);
    status.textContent = response.ok ? `Simulated in ${Math.round(performance.now() - began)} ms` : "Cannot be simulated";
    history.replaceState(null, "", `/?${query}`);
  } catch {
    if (request.signal.aborted) return;
    asked = null;
    status.textContent = "No answer. Is moesim serve still running?";
  }
  running = null;
  answer.ariaBusy = "false";
  if (asked !== null && new URLSearchParams(asked).get("strength") !== strength.value) update();
}

function show(html, response) {
  answer.innerHTML = html;
  const faulty = [...answer.querySelectorAll("[data-field]")].map((problem) => problem.dataset.field);
  for (const control of form.querySelectorAll("input, select")) control.ariaInvalid = faulty.includes(control.name);
  form.querySelector("#download-report").disabled = !response.ok;
  form.querySelector("#download-scenario").disabled = response.status === 422; // one that is only too slow can be had
}

form.addEventListener("input", ({ target }) => {
  if (target === strength) {
    form.querySelector("output").value = strength.value;
    if (!running) update(); // during a drag each run may finish, so that the figures move
  } else if (target.type === "text") {
    clearTimeout(typing);
    typing = setTimeout(update, typingPause);
  }
});

form.addEventListener("change", ({ target }) => {
  if (target === start) restart();
  else update();
});

// restart takes a built-in's values without leaving the page, so that the focus stays.
async function restart() {
  const name = start.value;
  try {
    const response = await fetch(`/?${new URLSearchParams({ start: name })}`);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (start.value !== name) return;
    for (const [key, value] of new FormData(fresh.forms.scenario)) form.elements[key].value = value;
    form.querySelector("output").value = strength.value;
  } finally {
    update();
  }
}

// Enter would otherwise press the first download button.
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches("input")) {
    event.preventDefault();
    update();
  }
});

answer.addEventListener("click", ({ target }) => {
  if (!target.matches(".fitting button")) return;
  layouts.value = target.value;
  answer.focus({ preventScroll: true });
  update();
});

update();
