// The conversation page: its panels, its message box, scrolling and keys.
const workspace = document.getElementById("workspace");
const composer = document.getElementById("composer");
const input = document.getElementById("input");
const scroller = document.getElementById("scroller");
const narrow = matchMedia("(width <= 860px)");

function showInspector() {
  workspace.classList.toggle("toggled-inspector", narrow.matches);
}
if (narrow.matches && new URLSearchParams(location.search).has("call")) showInspector();

document.addEventListener("click", ({ target }) => {
  const toggle = target.closest("[data-toggle]");
  if (toggle) workspace.classList.toggle(`toggled-${toggle.dataset.toggle}`);
  if (target.closest("[data-inspect]")) showInspector();
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.querySelector("summary").contains(target)) menu.open = false;
  }
  // A click anywhere on a turn selects it, unless it was meant for something there.
  const turn = target.closest(".turn");
  if (turn && !narrow.matches && !target.closest("a, button, form, details") && getSelection().isCollapsed) {
    turn.querySelector("[data-inspect]").click();
  }
});

function markSelection() {
  const call = document.querySelector("#inspector [data-call]")?.dataset.call;
  for (const turn of document.querySelectorAll(".turn")) turn.classList.toggle("selected", turn.dataset.call === call);
}
document.addEventListener("htmx:afterSettle", markSelection);
document.addEventListener("htmx:wsAfterMessage", () => {
  document.title = `${document.querySelector("#heading h1").textContent} · Playhead`;
});

// A menu that is open stays open when the list is refreshed under it.
let openMenu;
document.addEventListener("htmx:beforeSwap", () => (openMenu = document.querySelector(".menu[open]")?.id));
document.addEventListener("htmx:afterSwap", () => openMenu && document.getElementById(openMenu)?.setAttribute("open", ""));

// The message box grows with its text, and keeps a draft until it has been sent.
const draft = `draft:${location.pathname}`;
function fit() {
  input.style.height = "auto";
  input.style.height = `${input.scrollHeight}px`;
}
input.value ||= sessionStorage.getItem(draft) ?? "";
fit();
input.addEventListener("input", () => {
  fit();
  sessionStorage.setItem(draft, input.value);
});
input.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (input.value.trim()) composer.requestSubmit();
});
composer.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.elt !== composer || detail.xhr.status === 0 || detail.xhr.status >= 300) return;
  if (detail.xhr.getResponseHeader("HX-Redirect")?.startsWith("/accounts/")) return;
  const sent = detail.requestConfig.formData.get("input").replaceAll("\r\n", "\n");
  if (input.value.startsWith(sent)) input.value = input.value.slice(sent.length);
  sessionStorage.setItem(draft, input.value);
  fit();
  following = true;
});

document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("input, textarea");
  if (event.key === "/" && !typing) {
    event.preventDefault();
    workspace.classList.add("toggled-sidebar");
    document.querySelector("[name=q]").focus();
  } else if (event.key === "Escape" && !event.isComposing) {
    const menu = document.querySelector(".menu[open]");
    if (menu) menu.open = false;
    else if (workspace.classList.contains("toggled-sidebar")) workspace.classList.remove("toggled-sidebar");
    else if (narrow.matches && workspace.classList.contains("toggled-inspector")) workspace.classList.remove("toggled-inspector");
    else if (!typing || event.target === input) document.getElementById("stop")?.click();
  }
});

// The view follows the reply for as long as the reader stays at the bottom.
let following = true;
if (scroller) {
  let lastTop = 0;
  const follow = () => following && (scroller.scrollTop = scroller.scrollHeight);
  scroller.addEventListener("scroll", () => {
    const atBottom = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 30;
    if (atBottom || scroller.scrollTop < lastTop) following = atBottom;
    lastTop = scroller.scrollTop;
  });
  document.addEventListener("htmx:wsAfterMessage", follow);
  const linked = document.getElementById(`entry-${new URLSearchParams(location.search).get("call")}`);
  following = !linked;
  if (linked) linked.scrollIntoView({ block: "center" });
  follow();
}
