"use strict";

// Only a box that is too narrow for its content needs the hint, or a stop for the Tab key.
const overflowObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const box = target.closest(".scroll");
    const overflows = box.scrollWidth > box.clientWidth + 1;
    box.tabIndex = overflows ? 0 : -1;
    box.parentElement.dataset.overflows = overflows;
  }
});
for (const element of document.querySelectorAll(".scroll, .scroll > *")) overflowObserver.observe(element);

// A closed run would be missing from the paper.
addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details:not([open])")];
  for (const details of closed) details.open = true;
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});

for (const run of document.querySelectorAll(".runs > details")) {
  run.open = pageMemory.get(run.id) ?? `#${run.id}` === location.hash;
  run.addEventListener("toggle", () => pageMemory.set(run.id, run.open));
}

// Not every browser opens a closed run to follow a link into it.
for (const link of document.querySelectorAll('a[href^="#run-"]')) {
  link.addEventListener("click", () => (document.querySelector(link.hash).closest("details").open = true));
}
