// Every page works without this. It adds keys, buttons that say what they will do, and drafts.
"use strict";

// Drafts: what was typed into a form that was not carried out comes back when its page is next opened.
const kept = document.getElementById("draft");
const here = document.querySelector("input[name=page]")?.value;
const draft = JSON.parse(sessionStorage.getItem("draft"));
if (kept) {
  sessionStorage.setItem("draft", JSON.stringify({...kept.dataset}));
} else if (draft && here) {
  const hasActed = new URLSearchParams(location.search).has("done");
  if (draft.page === here && !hasActed) restore(draft.action, JSON.parse(draft.fields));
  sessionStorage.removeItem("draft");
}

function restore(action, fields) {
  const leadsThere = (address) => address && new URL(address, location).pathname === action;
  const form = [...document.forms].find((each) =>
    leadsThere(each.getAttribute("action")) || [...each.elements].some((e) => leadsThere(e.getAttribute("formaction"))));
  for (const input of form?.querySelectorAll("input:not([type=hidden], [type=file]), select, textarea") ?? []) {
    if (input.type === "radio" || input.type === "checkbox") input.checked = fields[input.name] === input.value;
    else if (input.name in fields) input.value = fields[input.name];
    if (input.checked) input.closest("details")?.setAttribute("open", "");
  }
}

// A button with data-says names the chosen action and its values, as in "Refund 1000".
for (const button of document.querySelectorAll("button[data-says]")) {
  const update = () => say(button);
  button.form.addEventListener("input", update);
  addEventListener("pageshow", update); // the browser puts typed values back without an input event
  update();
}

function say(button) {
  const choice = button.form.querySelector("input[name=action]:checked");
  const inputs = [...(choice?.closest("fieldset").querySelectorAll("[name^='param.']") ?? [])];
  const isAsProposed = choice && "proposed" in choice.dataset && inputs.every((e) => e.value === e.dataset.proposed);
  const valueOf = (input) => input.value || input.dataset.default;
  const values = inputs.filter((each) => "isNumber" in each.dataset || valueOf(each).length <= 24).map(valueOf);
  for (const computed of button.form.querySelectorAll("[data-worked-out]")) {
    computed.textContent = isAsProposed ? computed.dataset.workedOut : "not known yet";
  }
  const words = [...values, isAsProposed ? choice.dataset.computed : ""].filter(Boolean).join(", ");
  button.textContent = choice ? `${button.dataset.says}${choice.dataset.name} ${words}`.trim() : "Choose an action";
  button.disabled = !choice || (isAsProposed && "refused" in choice.dataset);
}

// A form leads to the next review, a question or a refusal. The second press of a double click or a key must miss its buttons.
if (kept || document.querySelector("[role=alert]") || new URLSearchParams(location.search).has("done")) {
  for (const buttons of document.querySelectorAll(".buttons")) {
    buttons.inert = true;
    setTimeout(() => { buttons.inert = false; }, 500);
  }
}

// An element with data-key is pressed by that key, unless someone is typing or holds the key down.
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key);
  if (!target || target.closest("[inert]")) return;
  event.preventDefault();
  target.matches("textarea, input") ? target.focus() : target.click();
});
