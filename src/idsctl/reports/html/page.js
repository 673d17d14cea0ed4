
// Each entry of a sortable table is a tbody, so that its rows move together.
const byText = new Intl.Collator(undefined, { numeric: true }).compare;

function sortBy(table, heading) {
  const isNumber = heading.classList.contains("number");
  const usual = isNumber && heading.cellIndex ? "descending" : "ascending";
  const opposite = { ascending: "descending", descending: "ascending" };
  const order = opposite[heading.getAttribute("aria-sort")] ?? usual;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", order);

  const cell = (entry) => entry.rows[0].cells[heading.cellIndex];
  const compare = isNumber
    ? (one, other) => cell(one).dataset.key - cell(other).dataset.key
    : (one, other) => byText(cell(one).textContent, cell(other).textContent);
  const sign = order === "ascending" ? 1 : -1;
  table.append(...[...table.tBodies].sort((one, other) => sign * compare(one, other)));
}

function filterBy(table, query, output) {
  const words = query.toLowerCase().split(/\s+/);
  const entries = [...table.tBodies];
  for (const entry of entries) {
    const text = [...entry.querySelectorAll("td")].map((cell) => cell.textContent).join(" ");
    entry.hidden = !words.every((word) => text.toLowerCase().includes(word));
  }
  const shown = entries.filter((entry) => !entry.hidden).length;
  output.value = query ? `${shown} of ${entries.length} shown.` : "";
}

for (const part of document.querySelectorAll(".sortable")) {
  const [table, input, output] = ["table", "input", "output"].map((tag) => part.querySelector(tag));
  for (const heading of table.tHead.rows[0].cells) {
    heading.addEventListener("click", () => sortBy(table, heading));
  }
  input?.addEventListener("input", () => filterBy(table, input.value, output));
}
