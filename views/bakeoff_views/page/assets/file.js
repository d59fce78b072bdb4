// The one-file report's cases. Python drew each case and worked out each view's list, so no filter is defined here.
// The address is #cases?VIEW, followed by the reader's own choices.
(() => {
  const form = find("#filters");
  if (!form) return;
  const { lines, views, size } = JSON.parse(find("#data").textContent);
  const OWN = ["words", "with", "case", "page"];
  const boxes = findAll("[name=with]", form);
  const count = (number) => number.toLocaleString("en");
  const asked = () => new URLSearchParams(location.hash.split("?")[1]);

  function changed(name, value) {
    const address = asked();
    address.set(name, value);
    return `#cases?${address}`;
  }

  function draw() {
    const address = asked();
    const key = String(new URLSearchParams([...address].filter(([name]) => !OWN.includes(name))));
    const view = views.find((each) => String(new URLSearchParams(each.key)) === key) ?? views[0];
    const [search, only] = [address.get("words") ?? "", address.get("case")];
    const words = termsOf(search);
    const chosen = address.has("with") ? address.getAll("with") : view.trials;
    const found = (only === null ? view.lines : [...lines.keys()])
      .map((at) => lines[at])
      .filter((line) => (only === null || line.id === only) && words.every((word) => line.text.includes(word)));
    const pages = Math.max(Math.ceil(found.length / size), 1);
    const page = Math.min(Math.max(parseInt(address.get("page")) || 1, 1), pages);
    const shown = found.slice((page - 1) * size, page * size);

    form.elements.view.value = view.key;
    if (form.elements.words.value !== search) form.elements.words.value = search;
    for (const box of boxes) box.checked = chosen.includes(box.value);
    find("#lines").innerHTML = shown.map((line) => line.html).join("");
    for (const cell of findAll(".cell")) if (!chosen.includes(cell.dataset.trial)) cell.remove();
    const first = (page - 1) * size;
    const whole = only === null && view.total > view.lines.length ? `. The run has ${count(view.total)}.` : "";
    find("#count").textContent = (found.length ? `${count(first + 1)} to ${count(first + shown.length)} of ${count(found.length)}` : "No case matches") + whole;
    Object.assign(find("[rel=prev]"), { hidden: page === 1, href: changed("page", page - 1) });
    Object.assign(find("[rel=next]"), { hidden: page === pages, href: changed("page", page + 1) });
    markMatches(search);
  }

  function arrive() {
    if (location.hash && !location.hash.startsWith("#cases?")) return;
    draw();
    if (location.hash) find("#cases").scrollIntoView();
  }

  form.addEventListener("input", ({ target }) => {
    const address = new URLSearchParams(form.elements.view.value);
    if (form.elements.words.value) address.set("words", form.elements.words.value);
    const chosen = target.name === "with" ? new FormData(form).getAll("with") : target.name === "words" ? asked().getAll("with") : [];
    for (const name of chosen) address.append("with", name);
    history[target.name === "words" ? "replaceState" : "pushState"](null, "", `#cases?${address}`);
    draw();
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("hashchange", arrive);
  draw();
  arrive();
})();
