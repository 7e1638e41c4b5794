// The Inspector is replaced whole. This keeps what that would lose, and makes up for signals that it would miss.
const inspector = document.getElementById("inspector");
const place = () => location.search;
let kept = null;
let jobsChangedAt = 0;
let askedAt = 0;

document.addEventListener("jobs-changed", () => (jobsChangedAt = performance.now()));

inspector.addEventListener("htmx:beforeRequest", ({ detail }) => {
  if (detail.target === inspector) askedAt = performance.now();
});
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.target !== inspector) return;
  const body = inspector.querySelector(".tab-body");
  kept = body && { place: place(), call: inspector.querySelector("[data-call]").dataset.call, top: body.scrollTop };
});
document.addEventListener("htmx:afterSettle", ({ target }) => {
  if (target !== inspector) return;
  const body = inspector.querySelector(".tab-body");
  if (body && kept?.place === place() && kept.call === inspector.querySelector("[data-call]").dataset.call) {
    body.scrollTop = kept.top;
  }
  // A job may have moved on between the server's drawing of this view and its arrival.
  if (jobsChangedAt >= askedAt) {
    for (const live of inspector.querySelectorAll("[data-refresh]")) htmx.trigger(live, "catch-up");
  }
});

// A list of expectations always ends in an empty row.
document.addEventListener("change", ({ target }) => {
  const row = target.closest(".expectation");
  if (!row || row.nextElementSibling || target.name !== "kind") return;
  const empty = row.cloneNode(true);
  for (const field of empty.querySelectorAll("select, input")) field.value = "";
  row.after(empty);
});
