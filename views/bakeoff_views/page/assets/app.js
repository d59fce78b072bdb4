// The web app: a filter applies as it changes, and a page that is live redraws the parts that changed.
const drawn = new Map(); // By id: each part as the server last sent it.
let latest = 0;

const parts = (within) => findAll("main > [id]", within);

// Replaces the parts that differ, and keeps what the reader has opened or is typing in.
async function load(address) {
  const mine = ++latest;
  const reply = await fetch(address);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (mine !== latest) return;
  if (!find("main", page)) throw new TypeError("Another server has this port now.");
  if (reply.status >= 500 && find("main[data-live]") && !find("#problem")) throw new Error(find("#problem", page).textContent);
  if (find("nav").outerHTML !== find("nav", page).outerHTML) find("nav").replaceWith(find("nav", page));
  const main = find("main");
  const fresh = parts(page);
  main.toggleAttribute("data-live", find("main", page).hasAttribute("data-live"));
  for (const part of parts(document)) if (!fresh.some((each) => each.id === part.id)) part.remove();
  fresh.forEach((part, place) => {
    const old = document.getElementById(part.id);
    const unchanged = drawn.get(part.id) === part.outerHTML;
    drawn.set(part.id, part.outerHTML);
    if (!old) return main.insertBefore(part, main.children[place]);
    if (unchanged || (old.id === "choosing" && old.contains(document.activeElement))) return;
    if (old.id !== "cases") findAll("details", old).forEach((each, at) => findAll("details", part)[at]?.toggleAttribute("open", each.open));
    const focusable = "a, button, input, summary, [tabindex]";
    const focused = findAll(focusable, old).indexOf(document.activeElement);
    old.replaceWith(part);
    findAll(focusable, part)[focused]?.focus({ preventScroll: true });
    if (part.id === "cases") markSearch();
  });
  document.title = page.title;
}

const markSearch = () => markMatches(new URLSearchParams(location.search).get("words") ?? "");

function report(trouble) {
  const notice = find("#trouble");
  const cause = trouble instanceof TypeError ? "bakeoff ui has stopped. Start it again, and open the new address." : trouble?.message;
  notice.textContent = trouble ? `This page may be out of date. ${cause}` : "";
}

async function filter(form, typing) {
  const address = `?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
  history[typing && history.state?.typing ? "replaceState" : "pushState"]({ typing }, "", address);
  find("main").ariaBusy = "true";
  await load(address).then(report, report);
  find("main").ariaBusy = "false";
}

async function follow() {
  const started = Date.now();
  if (find("main[data-live]") && !document.hidden) await load(location.href).then(report, report);
  setTimeout(follow, Math.max(1000 - (Date.now() - started), 200));
}

let pause;
addEventListener("input", ({ target }) => {
  if (target.form?.id !== "filters") return;
  const typing = target.matches("[type=search], [type=number]");
  clearTimeout(pause);
  pause = setTimeout(filter, typing ? 250 : 0, target.form, typing);
});
addEventListener("submit", (event) => {
  if (event.target.id !== "filters") return;
  event.preventDefault();
  clearTimeout(pause);
  filter(event.target, true);
});
addEventListener("popstate", () => location.reload());

for (const part of parts(document)) drawn.set(part.id, part.outerHTML);
markSearch();
setTimeout(follow, 1000);
