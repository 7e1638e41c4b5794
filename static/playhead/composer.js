// The message box grows with its text, and keeps a draft until it has been sent.
import { attachTo } from "./attachments.js";

function setUp(composer, input) {
  const files = attachTo(composer);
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
    if (input.value.trim() || files.any()) composer.requestSubmit();
  });
  composer.addEventListener("htmx:afterRequest", ({ detail }) => {
    if (detail.elt !== composer || detail.xhr.status === 0 || detail.xhr.status >= 300) return;
    if (detail.xhr.getResponseHeader("HX-Redirect")?.startsWith("/accounts/")) return;
    const sent = detail.requestConfig.formData.get("input").replaceAll("\r\n", "\n");
    if (input.value.startsWith(sent)) input.value = input.value.slice(sent.length);
    detail.requestConfig.formData.getAll("files").forEach(files.remove);
    sessionStorage.setItem(draft, input.value);
    fit();
    htmx.trigger(document.body, "message-sent");
  });
}

const composer = document.getElementById("composer");
if (composer) setUp(composer, document.getElementById("input"));
