// The system's theme, until the reader picks the other.
(() => {
  const button = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = (dark) => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    button.ariaPressed = String(dark);
    dispatchEvent(new Event("themechange"));
  };
  button.addEventListener("click", () => apply(button.ariaPressed !== "true"));
  system.addEventListener("change", () => apply(system.matches));
  apply(system.matches);
})();
