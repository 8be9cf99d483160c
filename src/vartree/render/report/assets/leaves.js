// The leaf table. It sorts all leaves, and renders them a page at a time.

const PAGE_SIZE = 60;
const MAX_ROWS_ADDED_PER_CLICK = 8 * PAGE_SIZE;

const leavesInPreorder = listPreorder(() => true).filter(isLeaf);
const preorderIndexByLeaf = new Map(leavesInPreorder.map((leaf, index) => [leaf, index]));

function createRuleContent(leaf) {
  const clauses = getRuleClauses(leaf).map((clause, index) => [
    index > 0 && createHtml("span", { class: "conjunction" }, " and "),
    clause,
  ]);
  return [clauses, linear && createSpecificEffectsNote(leaf)];
}

const RULE_COLUMN = {
  title: "Rule",
  className: "rule-cell",
  getSortKey: (leaf) => preorderIndexByLeaf.get(leaf),
  getContent: createRuleContent,
};

const LEAF_TABLE_COLUMNS = [
  {
    title: "Leaf",
    className: null,
    getSortKey: (leaf) => leaf,
    getContent: (leaf) => createNodeLink(leaf, String(leaf)),
  },
  RULE_COLUMN,
  {
    title: "Rows",
    className: "numeric",
    getSortKey: (leaf) => nodes.rowCount[leaf],
    getContent: (leaf) => formatInteger(nodes.rowCount[leaf]),
  },
  {
    title: "Proportion",
    className: "numeric",
    getSortKey: (leaf) => (nodes.weight ?? nodes.rowCount)[leaf],
    getContent: (leaf) => nodes.weightFractionText[leaf],
  },
  {
    title: capitalize(names.value),
    className: "numeric",
    getSortKey: (leaf) => nodes.value[leaf],
    getContent: (leaf) => nodes.valueText[leaf],
  },
  {
    title: errorMetric.name,
    className: "numeric",
    getSortKey: (leaf) => errorMetric.values[leaf],
    getContent: (leaf) => errorMetric.texts[leaf],
  },
];

const leafTable = {
  element: getElement("leaves"), // null if the page omits some nodes
  sortColumn: RULE_COLUMN,
  isAscending: true,
  maxRows: PAGE_SIZE,
};

function createLeafRow(leaf) {
  const cells = LEAF_TABLE_COLUMNS.map(({ className, getContent }) =>
    createHtml("td", { class: className }, getContent(leaf)),
  );
  const distribution = createSvg(
    "svg",
    { width: DISTRIBUTION_WIDTH, height: 26, "aria-hidden": true },
    drawDistribution(leaf, DISTRIBUTION_WIDTH, 22),
  );
  cells.push(createHtml("td", { class: "distribution-cell" }, distribution));
  return createHtml("tr", { "data-node": leaf }, cells);
}

function highlightSelectedLeaf() {
  for (const row of leafTable.element?.tBodies[0].rows ?? []) {
    row.classList.toggle("highlighted", Number(row.dataset.node) === diagram.selectedNode);
  }
}

function renderLeafTable(maxRows = leafTable.maxRows) {
  const { element, sortColumn, isAscending } = leafTable;
  const { getSortKey } = sortColumn;
  const sign = isAscending ? 1 : -1;
  const leaves = [...leavesInPreorder].sort(
    (first, second) => sign * (getSortKey(first) - getSortKey(second)),
  );
  setChildren(element.tBodies[0], leaves.slice(0, maxRows).map(createLeafRow));

  const sortDirection = isAscending ? "ascending" : "descending";
  LEAF_TABLE_COLUMNS.forEach((column, index) => {
    element.tHead.rows[0].cells[index].ariaSort = column === sortColumn ? sortDirection : null;
  });

  const isTruncated = maxRows < leaves.length;
  const status = `The first ${formatInteger(maxRows)} of ${formatInteger(leaves.length)} leaves.`;
  getElement("leaves-status").textContent = isTruncated ? status : "";
  getElement("more-leaves").hidden = !isTruncated;
  highlightSelectedLeaf();
}

// Sorts in ascending order, or reverses the order if the table is already sorted by `column`.
function sortLeavesBy(column) {
  leafTable.isAscending = leafTable.sortColumn === column ? !leafTable.isAscending : true;
  leafTable.sortColumn = column;
  renderLeafTable();
}

function showMoreLeaves() {
  const previousRowCount = leafTable.maxRows;
  leafTable.maxRows += Math.min(previousRowCount, MAX_ROWS_ADDED_PER_CLICK);
  renderLeafTable();
  leafTable.element.tBodies[0].rows[previousRowCount].querySelector("button").focus();
}

function initLeafTable() {
  const headings = LEAF_TABLE_COLUMNS.map((column) => {
    const button = createLinkButton(column.title, () => sortLeavesBy(column));
    return createHtml("th", { scope: "col", class: column.className }, button);
  });
  const axis = drawTargetAxis({ role: "img", "aria-label": "Distribution" });
  headings.push(createHtml("th", { class: "distribution-cell" }, axis));
  setChildren(leafTable.element.tHead, createHtml("tr", {}, headings));
  getElement("more-leaves").onclick = showMoreLeaves;
  if (data.printsAllNodes) {
    addEventListener("beforeprint", () => renderLeafTable(Infinity));
    addEventListener("afterprint", () => renderLeafTable());
  }
  renderLeafTable();
}
