// The page works without this. It fetches the parts that were not ready, and adds two keys.

function showCurrent() {
  const cell = document.getElementById("here");
  const box = cell?.closest(".scroll");
  if (!box) return;
  const inner = cell.getBoundingClientRect();
  const outer = box.getBoundingClientRect();
  box.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
  if (cell.tagName === "TD") box.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
}

async function fetchPending() {
  const pending = document.querySelectorAll("[data-pending]");
  if (!pending.length) return;
  try {
    const answer = await fetch(location.href);
    if (!answer.ok) return location.reload();
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    for (const part of pending) {
      const fresh = page.getElementById(part.id);
      if (fresh && fresh.outerHTML !== part.outerHTML) {
        part.replaceWith(fresh);
        if (fresh.querySelector("#here")) showCurrent();
      }
    }
    setTimeout(fetchPending, 200);
  } catch {
    setTimeout(fetchPending, 3000); // the server may be starting again
  }
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select")) return;
  [...document.querySelectorAll("[data-key]")].find((link) => link.dataset.key === event.key)?.click();
});

document.addEventListener("change", ({ target }) => {
  if (!target.dataset.most) return;
  const isTooLarge = target.files[0]?.size > target.dataset.most * 2 ** 20;
  target.setCustomValidity(isTooLarge ? `This file has over ${target.dataset.most} MB, which is the limit.` : "");
});

// The preview follows what the new columns are said to be.
document.addEventListener("change", ({ target }) => {
  const preview = document.getElementById("preview");
  if (target.name !== "renamed" || !preview) return;
  const address = new URL(location);
  address.searchParams.delete("renamed");
  for (const answer of new FormData(target.form).getAll("renamed")) address.searchParams.append("renamed", answer);
  history.replaceState(null, "", address);
  preview.dataset.pending = "";
  fetchPending();
});

document.addEventListener("dragover", (event) => event.target.closest(".drop") && event.preventDefault());
document.addEventListener("drop", (event) => {
  const input = event.target.closest(".drop")?.querySelector("input");
  if (!input || event.dataTransfer.files.length !== 1) return;
  event.preventDefault();
  input.files = event.dataTransfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
});

showCurrent();
fetchPending();
