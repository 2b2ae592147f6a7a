// The map in a page, whose answers all lie in the element before this script.
const data = document.currentScript.previousElementSibling;
const answers = JSON.parse(data.textContent);
showMap(data.previousElementSibling, async (question) => answers[question], false).then(() => {
  data.parentElement.classList.add("fb-live");
});
