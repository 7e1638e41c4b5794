// Copies an address or a secret, and keeps a secret from coming back with the Back button.
async function copy(button) {
  const field = document.getElementById(button.dataset.copyField);
  field.select();
  try {
    await navigator.clipboard.writeText(field.value);
  } catch {
    // Browsers keep the clipboard from pages that are served over plain HTTP.
    const detail = { text: "That could not be copied. It is selected, so copy it with the keyboard." };
    document.dispatchEvent(new CustomEvent("toast", { detail }));
    return;
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-copy-field]");
  if (button) copy(button);
});

addEventListener("pagehide", () => document.getElementById("new-secret")?.remove());
