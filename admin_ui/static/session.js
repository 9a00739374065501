// The idle lock, and the parts that refresh themselves. The server decides; this only shows it in time.
"use strict";
const tabs = new BroadcastChannel(`sms_${settings.portal}`);
const BACKGROUND = { "X-Background": "1" };
const WARNING_SECONDS = Math.min(300, settings.idleSeconds / 2);
let locked = null, timer = 0, lastReport = Date.now();

function toLogin(why) {
  if (why) sessionStorage.setItem("failed", why);
  location.assign(`/${settings.portal}/login?next=${encodeURIComponent(location.pathname + location.search)}`);
  return null;
}

function lockScreen() {
  if (!$("#lock-dialog")) return new Promise(() => location.reload());
  if (!locked) tabs.postMessage("locked");
  return locked ??= openDialog($("#lock-dialog")).then(() => { locked = null; });
}

function expect(locksIn, expiresIn = Infinity) {
  const isNear = locksIn > 0 && locksIn <= WARNING_SECONDS;
  $("#idle-warning").hidden = !isNear;
  clearTimeout(timer);
  timer = setTimeout(checkSession, 1000 * Math.min(isNear ? locksIn : locksIn ? locksIn - WARNING_SECONDS : 60, expiresIn, 300) + 200);
}

async function checkSession(isActive = false) {
  try {
    const response = await fetch(`/api/${settings.portal}/auth/session`, { headers: isActive ? {} : BACKGROUND });
    if (response.status === 401) return toLogin();
    if (!response.ok) throw response;
    const session = await response.json();
    if (!$(".shell")) return session.locked || location.reload();
    settings.csrf = session.csrf_token;
    if (session.locked) lockScreen();
    else $("dialog.lock")?.close("yes");
    expect(session.locks_in_seconds, session.expires_in_seconds);
    if (isActive) tabs.postMessage("active");
  } catch { // a fault of the network or the server is no reason to log out
    clearTimeout(timer);
    timer = setTimeout(checkSession, 15000);
  }
}

async function refresh(part) {
  const isInUse = part.id !== "bell" && ($("dialog[open]") || part.contains(document.activeElement) || $(":checked[data-tick]", part) || !getSelection().isCollapsed);
  if (document.hidden || locked || isInUse) return;
  const response = await fetch(part.dataset.source ?? location.href, { headers: BACKGROUND }).catch(() => null);
  if (response?.status === 401) return checkSession();
  const fresh = response?.ok && new DOMParser().parseFromString(await response.text(), "text/html").getElementById(part.id);
  if (part.id === "bell") $("#bell-stale").hidden = Boolean(fresh);
  part.classList.toggle("unrefreshed", !fresh);
  if (!fresh) return;
  if (part.id !== "bell" && !fresh.dataset.refresh) { delete part.dataset.refresh; return location.reload(); } // its work has ended
  if (fresh.innerHTML !== part.innerHTML) { part.replaceChildren(...fresh.childNodes); enhance(part); }
  if (part.id === "bell") ring(Number(fresh.dataset.total));
}

function ring(total) {
  const key = `bell_${settings.portal}`;
  if (total > Number(sessionStorage.getItem(key) ?? total)) toast(settings.words.newWork, "info");
  sessionStorage.setItem(key, total);
  Object.assign($("#bell-count"), { hidden: !total, textContent: total > 99 ? "99+" : total });
}

async function keepFresh(part) {
  for (let now = !part.children.length; part.dataset.refresh; now = true) {
    if (now) await refresh(part).catch(() => {}); // the next round tries again
    await new Promise((resolve) => setTimeout(resolve, 1000 * part.dataset.refresh));
  }
}

if (settings.csrf) tabs.onmessage = () => checkSession();
if ($(".shell")) {
  expect(settings.locksIn);
  $$("[data-refresh]").forEach(keepFresh);
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return;
    checkSession();
    $$("[data-refresh]").forEach(refresh);
  });
  // Typing into a long form is activity, though it makes no request.
  for (const type of ["pointerdown", "keydown", "wheel"]) document.addEventListener(type, () => {
    if (locked || Date.now() - lastReport < ($("#idle-warning").hidden ? 60000 : 1000)) return;
    lastReport = Date.now();
    checkSession(true);
  }, { passive: true });
}
