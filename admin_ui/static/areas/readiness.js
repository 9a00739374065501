// As a group's channels are chosen, shows which of its signatures each could not yet carry.
"use strict";
{
  const part = $("#readiness"), form = part.closest("form");
  let latest = null;

  async function look() {
    const names = $$("select[name^='channels.']", form).map((select) => select.value).filter(Boolean);
    const query = new URLSearchParams(names.map((name) => ["channel", name])).toString();
    if (query === latest) return;
    latest = query;
    const response = await fetch(`${part.dataset.source}?${query}`, { headers: BACKGROUND }).catch(() => null);
    const html = response?.ok ? (await response.text()).trim() : "";
    if (query !== latest) return;
    part.innerHTML = html;
    part.parentElement.hidden = !html;
  }

  form.addEventListener("change", look);
  on("click", "[data-remove-row]", look);
  look();
}
