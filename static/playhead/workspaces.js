// Uploads to a workspace: picked or dropped, files or whole folders. Many files go up in several requests.
const FILES_IN_A_REQUEST = 100;
const form = document.getElementById("upload");
const [progress, problem] = [form.querySelector("progress"), form.querySelector("[role=alert]")];
const limit = Number(form.dataset.limit);
let filesPage = null;

function* batches(items) {
  let [batch, bytes] = [[], 0];
  for (const item of items) {
    if (batch.length === FILES_IN_A_REQUEST || bytes + item.file.size > limit) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(item);
    bytes += item.file.size;
  }
  if (batch.length) yield batch;
}

function post(batch, unpack, onProgress) {
  const body = new FormData(form);
  if (!unpack) body.delete("unpack");
  for (const { file, path } of batch) {
    body.append("files", file, "file");
    body.append("paths", path);
  }
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.upload.addEventListener("progress", ({ loaded, total }) => onProgress(loaded / total));
    request.addEventListener("error", () => reject(new Error("The upload broke off. Is Playhead still running?")));
    request.addEventListener("load", () => {
      const type = request.getResponseHeader("content-type") ?? "";
      if (request.status === 200 && type.includes("json")) return resolve(JSON.parse(request.responseText));
      const refusal = `The server refused that (HTTP ${request.status}). Reload the page.`;
      reject(new Error(type.startsWith("text/plain") ? request.responseText : refusal));
    });
    request.open("POST", form.action);
    request.send(body);
  });
}

async function sendAll(items) {
  const large = items.find(({ file }) => file.size > limit);
  if (large) throw new Error(`${large.path} is larger than the limit of ${limit.toLocaleString()} bytes.`);
  if (!items.length) throw new Error("There are no files in that.");
  // An archive inside a folder is one of the project's own files.
  const unpack = items.every(({ path }) => !path.includes("/"));
  const skipped = [];
  let sent = 0;
  for (const batch of batches(items)) {
    const report = (part) => (progress.value = (sent + part * batch.length) / items.length);
    const receipt = await post(batch, unpack, report).catch((error) => {
      throw new Error(error.message + (sent ? ` The first ${sent} of ${items.length} files were uploaded.` : ""));
    });
    [form.action, filesPage, sent] = [receipt.upload, receipt.files, sent + batch.length];
    skipped.push(...receipt.skipped);
  }
  if (skipped.length) throw new Error(`Uploaded, without these devices and pipes: ${skipped.slice(0, 10).join(", ")}.`);
}

async function upload(found) {
  if (!progress.hidden) return;
  [progress.hidden, problem.hidden] = [false, true];
  progress.removeAttribute("value");
  try {
    await sendAll(await found);
    if (location.pathname === filesPage) location.reload();
    else location.assign(filesPage);
  } catch (error) {
    [progress.hidden, problem.hidden, problem.textContent] = [true, false, `${error.message} `];
    if (filesPage) problem.append(Object.assign(document.createElement("a"), { href: filesPage, text: "See the files" }));
  }
}

async function filesIn(entry) {
  if (entry.isFile) return [{ file: await new Promise(entry.file.bind(entry)), path: entry.fullPath.slice(1) }];
  const [reader, found] = [entry.createReader(), []];
  for (let some; (some = await new Promise(reader.readEntries.bind(reader))).length; ) {
    for (const inner of some) found.push(await filesIn(inner));
  }
  return found.flat();
}

function dropped(item) {
  const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
  return entry?.isDirectory ? filesIn(entry) : file ? [{ file, path: file.name }] : [];
}

for (const button of form.querySelectorAll("[data-pick]")) {
  const picker = document.getElementById(button.dataset.pick);
  button.addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    upload([...picker.files].map((file) => ({ file, path: file.webkitRelativePath || file.name })));
    picker.value = "";
  });
}

// Beside a message box, only what lands on the form is for the workspace. The rest is attached to the message.
const target = document.getElementById("composer") ? form : form.closest("main");
for (const kind of ["dragover", "dragleave", "drop"]) {
  target.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    form.classList.toggle("is-target", kind === "dragover");
    if (kind === "drop") upload(Promise.all([...event.dataTransfer.items].map(dropped)).then((lists) => lists.flat()));
  });
}
