// A focused control takes the arrows, Space and Enter for itself. So only the keyboard's Tab may leave the focus on one.
const form = document.querySelector("#label");
const all = (selector) => [...document.querySelectorAll(selector)];
let byPointer = false;

document.addEventListener("pointerdown", () => {
  byPointer = true;
  document.activeElement.blur();
});
document.addEventListener("focusin", (event) => byPointer && event.target.blur());

document.addEventListener("keydown", (event) => {
  byPointer = false;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Enter" && event.target.matches("a, button, summary")) return;
  const target = all("[data-key]").find((each) => each.dataset.key.toLowerCase() === event.key.toLowerCase());
  if (!target) return;
  event.preventDefault();
  if (event.repeat) return;
  document.activeElement.blur();
  target.click();
});

if (form) {
  document.querySelector("#rest").addEventListener("click", () => {
    for (const open of all("fieldset:not(:has(:checked))")) open.querySelector("input").click();
  });
  // The browser's own check would move the focus to the open question.
  form.noValidate = true;
  form.addEventListener("submit", (event) => {
    form.classList.add("checked");
    if (!form.checkValidity()) event.preventDefault();
  });
}

// The browser's Back may bring a page from memory, with a label that has changed since.
addEventListener("pageshow", (event) => event.persisted && location.reload());
