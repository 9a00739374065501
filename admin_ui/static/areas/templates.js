// The template editor: the chosen signature opens the text, variables go in at the cursor, and the size is kept current.
"use strict";
{
  const size = $("#template-size"), { signature_id: choice, content } = size.form.elements;

  // A string's length counts UTF-16 units, as billing does.
  const measure = () => {
    const { length } = content.value.replace(/\$\{\w{1,32}\}/g, ""), units = length <= 70 ? 1 : Math.ceil(length / 67);
    size.value = fill(length === content.value.length ? size.dataset.fixed : size.dataset.varying, { length, units });
  };

  const sign = () => {
    const signature = choice.selectedOptions[0].text.match(/【[^【】]+】$/)?.[0];
    if (signature) content.value = signature + content.value.replace(/^【[^【】]*】/, "");
    measure();
  };

  // A name may appear only once, so a second ${code} becomes ${code2}. Nothing goes in before the signature's end.
  on("click", "[data-variable]", (button) => {
    let variable = `\${${button.dataset.variable}}`;
    for (let n = 2; content.value.includes(variable); n++) variable = `\${${button.dataset.variable}${n}}`;
    const first = content.value.match(/^【[^【】]*】/)?.[0].length ?? 0;
    content.setRangeText(variable, Math.max(first, content.selectionStart), Math.max(first, content.selectionEnd), "end");
    content.focus();
    measure();
  });

  choice.addEventListener("change", sign);
  content.addEventListener("input", measure);
  sign();
  content.setSelectionRange(content.value.length, content.value.length);
}
