for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const header = button.parentElement, body = header.closest("table").tBodies[0];
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    const order = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
      if (!("number" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent);
      const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.number));
      return isNaN(x) - isNaN(y) || sign * (x - y) || 0;
    };
    for (const other of header.parentElement.cells) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    body.append(...[...body.rows].sort(order));
  });
}
