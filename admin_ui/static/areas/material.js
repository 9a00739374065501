// A form's generated fields: they follow the chosen application, and a file is uploaded as soon as it is chosen.
"use strict";
{
  const describe = (problem) => problem.errors?.file ?? problem.detail ?? settings.words.offline;

  function setFile(box, id, name) {
    $("input", box).value = id;
    $("[data-chosen]", box).textContent = name;
  }

  on("change", "select[name=application_id]", async (select) => {
    const part = $("[data-material]", select.form), chosen = select.value;
    if (!part) return;
    try {
      const response = await request(`${part.dataset.source}?${new URLSearchParams({ application_id: chosen })}`);
      const html = await response.text(), kept = new Map($$(".field", part).map((field) => [field.dataset.field, field]));
      if (select.value !== chosen) return;
      part.innerHTML = html;
      for (const field of $$(".field", part)) {
        const old = kept.get(field.dataset.field);
        if (old && $(".upload", old)) setFile(field, $("input", old).value, $("[data-chosen]", old).textContent);
        else if (old) $("input", field).value = $("input", old).value;
      }
    } catch (problem) {
      toast(describe(problem), "bad");
    }
  });

  // The input stays outside the form, which sends only the file's id.
  on("click", "[data-choose]", (button) => {
    const { material, application = button.form.elements.application_id.value, upload, first } = button.closest("[data-material]").dataset;
    const field = button.closest(".field"), error = $(".error", field), input = element("input", { type: "file", accept: button.dataset.choose });
    error.textContent = application ? "" : first;
    input.onchange = async () => {
      const [file] = input.files, body = new FormData();
      error.textContent = sizeFault(file, 10);
      if (error.textContent) return;
      for (const [name, value] of Object.entries({ purpose: material, application_id: application, file })) body.append(name, value);
      button.form.setAttribute("aria-busy", "true");
      try {
        const answer = await (await request(upload, { method: "POST", body }))?.json();
        if (answer) setFile(field, answer.id, file.name);
      } catch (problem) {
        error.textContent = describe(problem);
      } finally {
        button.form.removeAttribute("aria-busy");
      }
    };
    if (application) input.click();
  });

  on("click", "[data-unchoose]", (button) => setFile(button.closest(".field"), "", ""));
}
