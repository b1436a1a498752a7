// Each gallery filters its own cards. A cell of the confusion matrix in its article chooses its own.
for (const gallery of document.querySelectorAll(".gallery")) {
  const [byClass, byKind] = gallery.querySelectorAll("select");
  const cards = [...gallery.querySelectorAll("figure")];

  const show = (cell) => {
    for (const card of cards) {
      const { kind, classes } = card.dataset;
      card.hidden = cell
        ? card.dataset.cell !== cell.dataset.cell
        : Boolean(byKind.value && kind !== byKind.value) ||
          Boolean(byClass.value && !classes.split(" ").includes(byClass.value));
    }
    const count = cards.filter((card) => !card.hidden).length;
    gallery.querySelector("output").textContent = cell
      ? `${count} of ${cell.textContent} shown: ${cell.title}`
      : `${count} shown`;
  };
  const choose = (cell) => {
    byClass.value = byKind.value = "";
    show(cell);
  };

  gallery.addEventListener("change", () => show());
  gallery.querySelector("button").addEventListener("click", () => choose());
  gallery.closest("article")?.querySelector(".confusion").addEventListener("click", (event) => {
    if (event.target.dataset.cell) {
      choose(event.target);
      gallery.scrollIntoView();
    }
  });
  show();
}
