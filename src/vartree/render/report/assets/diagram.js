// The tree as an outline. Each node has an item of fixed height, with its children indented below
// it. The indent shrinks as the tree gets deeper, so an item always fits the viewport's width.

const MAX_INDENT = 28;
const MAX_STROKE_WIDTH = 9;
const MAX_ANCESTOR_EDGES = 40; // the edges of further ancestors would overlap

const diagram = {
  element: getElement("diagram"),
  expandedNodes: new Set(),
  selectedNode: 0,
  selectedPath: [0],
  visibleNodes: [], // in preorder, without the descendants of collapsed nodes
  itemHeight: 0,
  indent: 0,
  renderedRange: [0, 0], // indices into visibleNodes
  itemsByNode: new Map(),
};

// The total row count of the siblings that follow each node.
const laterSiblingRowCounts = nodes.parent.map(() => 0);
for (const siblings of childrenByNode) {
  let rowCount = 0;
  for (const node of [...siblings].reverse()) {
    laterSiblingRowCounts[node] = rowCount;
    rowCount += nodes.rowCount[node];
  }
}

const isExpanded = (node) => diagram.expandedNodes.has(node);
const isOnSelectedPath = (node) => diagram.selectedPath[depthByNode[node]] === node;

function getBaseItemHeight(isNarrow) {
  if (isNarrow) return 54;
  return matchMedia("(pointer: coarse)").matches ? 44 : 35;
}

function updateLayout() {
  const width = viewport.element.clientWidth / viewport.zoom;
  const isNarrow = width < 600;
  diagram.visibleNodes = listPreorder(isExpanded);
  diagram.expandedNodes = new Set(diagram.visibleNodes.filter(isExpanded));
  diagram.itemHeight = Math.round(viewport.zoom * getBaseItemHeight(isNarrow));

  const maxDepth = findMaximum(diagram.visibleNodes.map((node) => depthByNode[node]));
  const maxTotalIndent = (isNarrow ? 0.22 : 0.28) * width;
  diagram.indent = viewport.zoom * Math.min(MAX_INDENT, maxTotalIndent / (maxDepth || 1));

  viewport.element.classList.toggle("narrow", isNarrow);
  viewport.element.style.fontSize = `${13.5 * viewport.zoom}px`;
  diagram.element.style.height = `${diagram.visibleNodes.length * diagram.itemHeight}px`;
}

const getNodeX = (node) => 20 + depthByNode[node] * diagram.indent;

function drawEdge(pathData, rowCount, isHighlighted) {
  const maxExtraWidth = Math.min(MAX_STROKE_WIDTH, diagram.indent / 2.5);
  return createSvg("path", {
    class: isHighlighted ? "edge highlighted" : "edge",
    "stroke-width": 1.2 + maxExtraWidth * (rowCount / nodes.rowCount[0]),
    d: pathData,
  });
}

// Draws the vertical edge that passes `node` on the way from its parent to its later siblings.
function drawPassingEdge(node) {
  const parent = nodes.parent[node];
  if (node === childrenByNode[parent].at(-1)) return null;
  const leadsToSelection =
    isOnSelectedPath(parent) && diagram.selectedPath[depthByNode[node]] > node;
  const pathData = `M${getNodeX(parent)},0V${diagram.itemHeight}`;
  return drawEdge(pathData, laterSiblingRowCounts[node], leadsToSelection);
}

// Draws all edges that cross the node's item.
function drawEdges(node) {
  const height = diagram.itemHeight;
  const x = getNodeX(node);
  const y = height / 2;
  const rowCount = nodes.rowCount[node];
  const isOnPath = isOnSelectedPath(node);
  const edges = getPath(node).slice(1).slice(-MAX_ANCESTOR_EDGES).map(drawPassingEdge);
  if (node > 0) {
    const parentX = getNodeX(nodes.parent[node]);
    const radius = Math.min(x - parentX, y);
    const elbow = `M${parentX},0V${y - radius}q0,${radius} ${radius},${radius}H${x}`;
    edges.push(drawEdge(elbow, rowCount, isOnPath));
  }
  edges.push(drawEdge(`M${x},${y}h18`, rowCount, node > 0 && isOnPath));
  if (isExpanded(node)) {
    edges.push(
      drawEdge(`M${x},${y}V${height}`, rowCount, isOnPath && node !== diagram.selectedNode),
    );
  }
  const width = x + 18;
  // On paper an item grows to fit its text, and its edges stretch with it.
  const scaling = { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" };
  return createSvg("svg", { class: "edges", width, ...scaling, "aria-hidden": true }, edges);
}

function createToggle(node) {
  const handleClick = (event) => {
    event.stopPropagation();
    toggleNode(node);
  };
  const style = { left: `${getNodeX(node)}px` };
  const icon = createHtml("span", {}, isExpanded(node) ? "−" : "+");
  return createHtml(
    "span",
    { class: "toggle", "aria-hidden": true, style, click: handleClick },
    icon,
  );
}

function createNodeLabel(node) {
  let size = formatCount(nodes.rowCount[node], "row", "rows");
  if (!isLeaf(node) && !isExpanded(node))
    size += `, ${formatCount(nodes.leafCount[node], "leaf", "leaves")}`;
  return createHtml(
    "span",
    { class: "node-label" },
    createHtml("span", { class: "condition" }, nodes.branchText[node]),
    createHtml("span", { class: "node-size" }, size),
  );
}

function createNodeItem(node, index) {
  const isSelected = node === diagram.selectedNode;
  const classNames = ["node"];
  if (isLeaf(node)) classNames.push("leaf");
  if (node > 0 && isOnSelectedPath(node)) classNames.push("highlighted");
  const attributes = {
    class: classNames.join(" "),
    style: { top: `${index * diagram.itemHeight}px`, height: `${diagram.itemHeight}px` },
    role: "treeitem",
    title: `Node ${node}: ${nodes.branchText[node]}`,
    tabindex: isSelected ? 0 : -1,
    "data-node": node,
    "aria-level": depthByNode[node] + 1,
    "aria-selected": isSelected,
    "aria-expanded": hasChildren(node) ? isExpanded(node) : null,
    click: () => selectNode(node),
  };
  const colors = getColors(distributions.positions[node]);
  return createHtml(
    "div",
    attributes,
    drawEdges(node),
    hasChildren(node) && createToggle(node),
    createHtml("span", { class: "node-value", style: colors }, nodes.valueText[node]),
    createNodeLabel(node),
    createSvg(
      "svg",
      { class: "node-distribution", width: DISTRIBUTION_WIDTH, height: 28, "aria-hidden": true },
      drawDistribution(node, DISTRIBUTION_WIDTH, 23),
    ),
  );
}

function focusSelectedItem() {
  diagram.itemsByNode.get(diagram.selectedNode).focus({ preventScroll: true });
}

// Renders only the items in the index range, and the selected one, which may have the focus.
function renderItems([start, end] = getItemRangeNearViewport()) {
  const hadFocus = diagram.element.contains(document.activeElement);
  diagram.renderedRange = [start, end];
  diagram.itemsByNode = new Map();
  diagram.visibleNodes.forEach((node, index) => {
    if ((index >= start && index < end) || node === diagram.selectedNode) {
      diagram.itemsByNode.set(node, createNodeItem(node, index));
    }
  });
  setChildren(diagram.element, [...diagram.itemsByNode.values()]);
  if (hadFocus) focusSelectedItem();
}

function renderDiagramAxis() {
  const title = createHtml("span", {}, `${names.value} of ${names.target}`);
  setChildren(getElement("target-axis"), title, drawTargetAxis());
}
