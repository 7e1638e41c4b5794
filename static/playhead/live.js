// The page's side of the socket. It asks for one frame at a time, naming the last entry that it has.
// This is a classic script, so that it is listening before htmx opens the socket.
(() => {
  const GONE = 4404;
  const byId = (id) => document.getElementById(id);
  let openCards = [];

  function ask({ detail }) {
    const { tip, shape } = byId("heading")?.dataset ?? {};
    detail.socketWrapper.send(JSON.stringify({ has: tip || null, shape }));
  }

  document.addEventListener("htmx:wsOpen", (event) => {
    byId("workspace").classList.remove("is-offline");
    htmx.config.wsReconnectDelay = (tries) => Math.min(250 * 2 ** tries, 3000);
    ask(event);
  });

  document.addEventListener("htmx:wsClose", ({ detail }) => {
    if (detail.event.code === GONE) location.assign("/");
    else if (detail.event.code !== 1001) byId("workspace").classList.add("is-offline");
  });

  document.addEventListener("htmx:wsBeforeMessage", () => {
    openCards = [...document.querySelectorAll("#transcript details[open]")].map((card) => card.id);
  });

  document.addEventListener("htmx:wsAfterMessage", (event) => {
    for (const id of openCards) byId(id)?.setAttribute("open", "");
    for (const signal of [...byId("signal").children]) {
      signal.remove();
      setTimeout(() => htmx.trigger(document.body, signal.dataset.signal)); // What it fetches must not delay the frame.
    }
    ask(event);
  });
})();
