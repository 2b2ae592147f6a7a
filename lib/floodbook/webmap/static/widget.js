// The map in a notebook, whose kernel answers each question.
function render({ model, el }) {
  const view = String(Math.random()), waiting = [];
  const hear = (reply) => {
    if (reply.view !== view) return;
    const { resolve, reject } = waiting[reply.number];
    reply.error ? reject(new Error(reply.error)) : resolve(reply.answer);
  };
  const ask = (question, window) => new Promise((resolve, reject) => {
    model.send({ view, question, window, number: waiting.push({ resolve, reject }) - 1 });
  });
  model.on("msg:custom", hear);
  el.textContent = "The map opens when the notebook's kernel is running, and free.";
  el.dataset.lmSuppressShortcuts = "true";
  const shown = showMap(el, ask, true).catch((error) => { el.textContent = error.message; });
  return () => {
    model.off("msg:custom", hear);
    shown.then((close) => close?.());
  };
}
export default { render };
