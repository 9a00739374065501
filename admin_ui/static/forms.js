// Forms go to their action's JSON route, so the page and its input stay while errors and questions come and go.
"use strict";

// Resolves with the response, after unlocking or asking for the password if that was needed; or null if that was declined.
async function request(url, options = {}) {
  for (;;) {
    const response = await fetch(url, { ...options, headers: { "X-CSRF-Token": settings.csrf, ...options.headers } });
    if (response.ok) return response;
    const problem = await response.json().catch(() => ({ detail: settings.words.offline }));
    if (problem.code === "SESSION_LOCKED") await lockScreen();
    else if (problem.code === "RECENT_AUTHENTICATION_REQUIRED") { if (!await openDialog($("#password-dialog"))) return null; }
    else if (problem.code === "AUTHENTICATION_REQUIRED") return toLogin(problem.detail);
    else throw problem;
  }
}

function showErrors(form, problem = {}) {
  const unplaced = [];
  for (const field of $$("[data-field]", form)) $(":scope > .note .error", field).textContent = "";
  for (const input of $$("[aria-invalid]", form)) input.removeAttribute("aria-invalid");
  for (const [key, cause] of Object.entries(problem.errors ?? {})) {
    const named = (name) => $$("[data-field]", form).find((each) => each.dataset.field === name && each.getClientRects().length);
    const field = named(key) ?? named(key.split(/[.[]/)[0]);
    if (!field) { unplaced.push(key.startsWith("captcha") ? cause : `${key}: ${cause}`); continue; }
    field.closest("details")?.setAttribute("open", "");
    $(":scope > .note .error", field).textContent = cause;
    focusables(field)[0]?.setAttribute("aria-invalid", "true");
  }
  const wrong = $("[aria-invalid]", form), box = $(".form-error", form);
  const text = unplaced.join("; ") || (wrong ? "" : problem.detail ?? "");
  if (form.matches(".inline")) return text && toast(text, "bad");
  box.replaceChildren(element("div", { textContent: text }));
  box.hidden = !text;
  if (wrong) wrong.focus();
  else if (text) box.scrollIntoView({ block: "center" });
}

function sizeFault(file, megabytes) {
  const n = file.type.startsWith("image/") ? Math.min(2, megabytes) : megabytes;
  return file.size > n * 2 ** 20 ? fill(settings.words.tooLarge, { n }) : "";
}

function faultsOf(form) {
  const errors = {};
  for (const input of $$("input[type=file]", form)) {
    const fault = input.files[0] && sizeFault(input.files[0], input.closest("[data-megabytes]").dataset.megabytes);
    if (fault) errors[input.name] = fault;
  }
  for (const input of $$("[data-repeats]", form)) if (input.value !== form.elements[input.dataset.repeats].value) errors[input.name] = input.dataset.differs;
  return errors;
}

async function send(form) {
  const { method, title, confirm, preflight } = form.dataset, headers = { "X-Portal-Form": "1" };
  const errors = faultsOf(form), data = new FormData(form), danger = Boolean($(".danger", form));
  if (Object.keys(errors).length) throw { errors };
  if ("ticked" in form.dataset) for (const box of $$("[data-tick]:checked")) data.append("ids", box.value);
  const body = $("input[type=file]", form) ? data : new URLSearchParams(data);
  if (confirm && !await show("#ask-dialog", title, { text: fill(confirm, { n: data.getAll("ids").length }), danger })) return null;
  if (preflight) {
    const verdict = await (await request(preflight, { method: "POST", body, headers }))?.json();
    if (!verdict || !await show("#ask-dialog", title, { ...verdict, danger })) return null;
    // The same input keeps its key, so a retry after a lost answer is only replayed.
    const input = new URLSearchParams(data).toString();
    if (form.keyed?.input !== input) form.keyed = { input, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    Object.assign(headers, { "If-Match": verdict.version, "Idempotency-Key": form.keyed.key });
  }
  return (await request(form.getAttribute("action"), { method, body, headers }))?.json();
}

async function finish(form, answer) {
  const { title, done, then, into, preflight } = form.dataset, dialog = form.closest("dialog");
  const step = form.getAttribute("action").match(/\/auth\/(.+)$/)?.[1];
  if (step) tabs.postMessage(step);
  if (step === "confirm" && dialog) { checkSession(); return dialog.close("yes"); }
  if (into) { document.getElementById(into).innerHTML = answer.html; return dialog?.close("yes"); }
  if (answer.html) await show("#result-dialog", title, answer);
  if (done) sessionStorage.setItem("done", preflight ? `${done} · ${fill(settings.words.operation, { id: answer.operation_id })}` : done);
  if (then) location.assign(fill(then.replace(/%7B(\w+)%7D/g, "{$1}"), answer));
  else location.reload();
  await new Promise((resolve) => setTimeout(resolve, 5000)); // busy until the page is gone
}

on("submit", "form[data-method]", async (form, event) => {
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  try {
    showErrors(form);
    const answer = await send(form);
    if (answer) await finish(form, answer);
  } catch (problem) {
    showErrors(form, problem instanceof Error ? { detail: settings.words.offline } : problem);
    if ($("[data-captcha]", form)) newCaptcha($("[data-captcha]", form));
  } finally {
    form.removeAttribute("aria-busy");
  }
});

on("change", "input[type=file]", (input) => {
  $("[data-file-name]", input.closest(".field")).textContent = input.files[0]?.name ?? ""; // the browser's own is cut short
  showErrors(input.form, { errors: faultsOf(input.form) });
});

async function newCaptcha(button) {
  try {
    const { id, image } = await (await request(`/api/${settings.portal}/auth/captcha`)).json();
    button.replaceChildren(element("img", { src: image, alt: "" }));
    button.form.elements.captcha_id.value = id;
    button.form.elements.captcha.value = "";
  } catch (problem) {
    showErrors(button.form, { detail: problem.detail ?? settings.words.offline });
  }
}
on("click", "[data-captcha]", newCaptcha);

// A line end within quotation marks is part of a cell.
async function linesOf(csv) {
  let lines = 0, isQuoted = false;
  for (const reader = csv.stream().getReader(); ;) {
    const { value: bytes } = await reader.read();
    if (!bytes) return lines;
    for (let at = 0; at < bytes.length; at++) {
      if (bytes[at] === 34) isQuoted = !isQuoted;
      else if (bytes[at] === 10 && !isQuoted) lines++;
    }
  }
}

on("click", "[data-export]", async (link, event) => {
  event.preventDefault();
  if (link.hasAttribute("aria-busy")) return;
  link.setAttribute("aria-busy", "true");
  const working = toast(settings.words.exporting, "info");
  try {
    const response = await request(link.href);
    if (!response) return;
    const header = (name) => response.headers.get(name), file = await response.blob(), href = URL.createObjectURL(file);
    element("a", { href, download: header("Content-Disposition").split('"')[1] }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
    const rows = link.dataset.export === "rows" ? Number(header("X-Truncated-At") ?? await linesOf(file) - 1) : null;
    toast(fill(rows === null ? settings.words.exported : settings.words.exportedRows, { id: header("X-Operation-Id"), n: rows?.toLocaleString("en") }));
    if (header("X-Truncated-At")) toast(fill(settings.words.truncated, { n: Number(header("X-Truncated-At")).toLocaleString("en") }), "warn");
  } catch (problem) {
    toast(problem.detail ?? settings.words.offline, "bad");
  } finally {
    working.remove();
    link.removeAttribute("aria-busy");
  }
});
