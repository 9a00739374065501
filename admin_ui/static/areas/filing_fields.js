// A channel's columns: they move up and down, and each shows the settings that suit its field.
"use strict";
{
  function fit() {
    for (const part of $$("[data-shown-for]")) {
      const isPicture = JSON.parse(part.dataset.pictures).includes($("select", part.closest(".column")).value);
      part.hidden = isPicture !== (part.dataset.shownFor === "picture");
      for (const input of $$("input, select", part)) input.disabled = part.hidden;
    }
  }

  on("click", "[data-move]", (button) => {
    const row = button.closest(".repeated");
    if (button.dataset.move === "up") row.previousElementSibling?.before(row);
    else row.nextElementSibling?.after(row);
    renumber(row.closest("[data-rows]"));
    button.focus();
  });
  on("change", ".column select", fit);
  on("click", "[data-add-row]", fit);
  fit();
}
