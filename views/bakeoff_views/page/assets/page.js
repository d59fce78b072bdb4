// What the web app and the one-file report both do. The server draws all HTML; this only marks, folds and copies.
const find = (selector, within = document) => within.querySelector(selector);
const findAll = (selector, within = document) => [...within.querySelectorAll(selector)];

function applyTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  find("#theme").ariaPressed = String(dark);
}

function unfold(fold, open) {
  fold.classList.toggle("open", open);
  find(":scope > button", fold).ariaExpanded = String(open);
}

// Each word, or "phrase in quotes", as the store reads a search.
const termsOf = (search) => [...search.toLowerCase().matchAll(/"([^"]+)"(?!\S)|\S+/g)].map((found) => found[1] ?? found[0]);

// Marks each word of the search in the cases, and opens whatever would hide a mark.
function markMatches(search) {
  const words = termsOf(search).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  if (!words.length) return;
  const pattern = new RegExp(words.join("|"), "giu");
  for (const text of findAll("#lines :is(.text:not(.written), .searched)")) {
    // A match may run over several nodes, as in highlighted code.
    const matches = [...text.textContent.matchAll(pattern)].slice(0, 200).map((found) => [found.index, found.index + found[0].length]);
    if (!matches.length) continue;
    const walker = document.createTreeWalker(text, NodeFilter.SHOW_TEXT);
    const nodes = [];
    for (let start = 0; walker.nextNode(); start += walker.currentNode.length) nodes.push([walker.currentNode, start]);
    for (const [node, start] of nodes) {
      for (const [from, to] of matches.filter(([from, to]) => to > start && from < start + node.length).reverse()) {
        const match = node.splitText(Math.max(from - start, 0));
        match.splitText(Math.min(to - Math.max(from, start), match.length));
        match.replaceWith(Object.assign(document.createElement("mark"), { textContent: match.data }));
      }
    }
    if (text.closest(".fold")) unfold(text.closest(".fold"), true);
    text.closest("details")?.setAttribute("open", "");
  }
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copies);
  getSelection().selectAllChildren(source); // So that Ctrl-C works where the browser refuses the clipboard.
  await navigator.clipboard.writeText(source.textContent);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.id === "theme") {
    applyTheme(button.ariaPressed !== "true");
    localStorage.theme = document.documentElement.dataset.theme;
  } else if (button?.dataset.copies) copy(button);
  else if (button?.parentElement.matches(".fold")) unfold(button.parentElement, button.ariaExpanded !== "true");
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.matches("select, input:not([type=checkbox])")) return;
  const keyed = findAll("[data-key]").find((each) => each.dataset.key.toLowerCase() === event.key.toLowerCase());
  if (keyed) {
    event.preventDefault();
    keyed.matches("input") ? keyed.focus() : keyed.click();
  } else if (event.key === "j" || event.key === "k") {
    const lines = findAll(".line");
    const line = lines[lines.indexOf(document.activeElement.closest(".line")) + (event.key === "j" ? 1 : -1)];
    line?.focus({ preventScroll: true });
    line?.scrollIntoView();
  }
});

{
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.addEventListener("change", () => applyTheme(system.matches));
  applyTheme(localStorage.theme ? localStorage.theme === "dark" : system.matches);
}
