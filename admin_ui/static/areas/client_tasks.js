// The form for a new task: each choice narrows the next, each variable gets a box, and the text is shown as it grows.
"use strict";
{
  const { offers, words } = JSON.parse($("#task-choices").textContent), boxes = $("#task-variables"), form = boxes.closest("form");
  const { application_id: application, signature, template_id: template, content } = form.elements;
  const VARIABLE = /\$\{(\w{1,32})\}/g, typed = new Map();

  const offer = () => offers.find((each) => each.id === Number(application.value));
  const text = () => offer().templates.find(([id]) => id === Number(template.value))?.[3] ?? content.value;
  const fillChoices = (select, pairs) => select.replaceChildren(...pairs.map(([value, label]) => new Option(label, value)));

  // A string's length counts UTF-16 units, as billing does.
  const showText = () => {
    const shown = text().replace(VARIABLE, (whole, name) => typed.get(name) || whole);
    const { length } = shown.replace(VARIABLE, "x"), units = length <= 70 ? 1 : Math.ceil(length / 67);
    $("#task-text").textContent = shown;
    $("#task-size").value = fill(length === shown.length ? words.size : words.sizeAtLeast, { length, units, price: offer().price });
  };

  const box = (name, place) => {
    const copy = $("#task-variable").content.cloneNode(true), [hidden, input] = $$("input", copy), id = `variable-${place}`;
    Object.assign(hidden, { name: `variables.${place}.name`, value: name });
    Object.assign(input, { id, name: `variables.${place}.value`, value: typed.get(name) ?? "" });
    Object.assign($("label", copy), { htmlFor: id, textContent: fill(words.value, { name }) });
    input.setAttribute("aria-describedby", $(".note", copy).id = `${id}-note`);
    $("[data-field]", copy).dataset.field = input.name;
    input.addEventListener("input", () => { typed.set(name, input.value); showText(); });
    return copy;
  };

  const chooseText = () => {
    boxes.replaceChildren(...[...new Set([...text().matchAll(VARIABLE)].map((found) => found[1]))].map(box));
    $("#task-sample").search = template.value && `template_id=${template.value}`;
    applyConditions(form);
    showText();
  };

  const chooseSignature = () => {
    const { templates, mismatch } = offer();
    const own = mismatch === "reject" ? [] : [["", mismatch === "manual_review" ? words.reviewedText : words.ownText]];
    fillChoices(template, [...templates.filter((each) => each[1] === Number(signature.value)).map(([id, , name]) => [id, name]), ...own]);
    content.value = signature.selectedOptions[0].text + content.value.replace(/^【[^【】]*】/, "");
    chooseText();
  };

  const chooseApplication = () => {
    fillChoices(signature, offer().signatures);
    $("#task-limit").textContent = fill(words.limit, { n: offer().most_numbers.toLocaleString("en") });
    chooseSignature();
  };

  fillChoices(application, offers.map(({ id, name }) => [id, name]));
  application.addEventListener("change", chooseApplication);
  signature.addEventListener("change", chooseSignature);
  template.addEventListener("change", chooseText);
  content.addEventListener("input", chooseText);
  chooseApplication();

  // An empty time would mean "at once".
  form.addEventListener("submit", (event) => {
    if (form.elements.timing.value !== "later" || form.elements.send_at.value) return;
    event.preventDefault();
    event.stopPropagation();
    showErrors(form, { errors: { send_at: words.noTime } });
  });
}
