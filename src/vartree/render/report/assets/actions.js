// User actions on the tree. Each changes the state and then calls `renderExplorer`, which redraws
// and keeps the selected node in view.

const MAX_INITIALLY_EXPANDED_LEAVES = 16; // a tree up to this size opens fully expanded
const MIN_INITIAL_ITEMS = 15;

// A parent has at least as many rows as its child, and a lower index, so it sorts first.
const splitsByRowCount = [...childrenByNode.keys()]
  .filter(hasChildren)
  .sort((first, second) => nodes.rowCount[second] - nodes.rowCount[first] || first - second);

function renderExplorer({ canScrollPage = true, shouldFocus = false } = {}) {
  // If an ancestor of the selected node was collapsed, the selection moves to that ancestor.
  const firstCollapsedNode = getPath(diagram.selectedNode).find((node) => !isExpanded(node));
  diagram.selectedNode = firstCollapsedNode ?? diagram.selectedNode;
  diagram.selectedPath = getPath(diagram.selectedNode);
  updateLayout();
  renderPanel(diagram.selectedNode);
  scrollSelectionIntoView(canScrollPage);
  renderItems();
  if (shouldFocus) focusSelectedItem();
  highlightSelectedLeaf();
}

function expandAncestors(node) {
  for (const ancestor of getAncestors(node)) diagram.expandedNodes.add(ancestor);
}

function selectNode(node, renderOptions = { shouldFocus: true }) {
  expandAncestors(node);
  diagram.selectedNode = node;
  renderExplorer(renderOptions);
}

function toggleNode(node) {
  if (isExpanded(node)) {
    diagram.expandedNodes.delete(node);
  } else if (hasChildren(node)) {
    diagram.expandedNodes.add(node);
  }
  selectNode(node);
}

// Expands splits in descending order of row count while the diagram has at most `maxItems` items.
function expandLargestSplits(maxItems, { atLeastOne = false } = {}) {
  let itemCount = listPreorder(isExpanded).length;
  const collapsedSplits = splitsByRowCount.filter((node) => !isExpanded(node));
  for (const [index, node] of collapsedSplits.entries()) {
    itemCount += childrenByNode[node].length;
    const isRequired = atLeastOne && index === 0;
    if (itemCount > maxItems && !isRequired) break;
    diagram.expandedNodes.add(node);
  }
}

function doubleVisibleNodes() {
  expandLargestSplits(2 * diagram.visibleNodes.length + 1, { atLeastOne: true });
  renderExplorer();
}

function collapseToRootSplit() {
  diagram.expandedNodes = new Set(splitsByRowCount.slice(0, 1));
  renderExplorer();
}

// Expands the path to the selected node, and as much else as fits without scrolling.
function fitToViewport() {
  viewport.zoom = 1;
  diagram.expandedNodes.clear();
  expandAncestors(diagram.selectedNode);
  updateLayout();
  expandLargestSplits(getViewportCapacity(), { atLeastOne: diagram.expandedNodes.size === 0 });
  renderExplorer();
}

function changeZoom(levelChange) {
  const level = clamp(ZOOM_LEVELS.indexOf(viewport.zoom) + levelChange, 0, ZOOM_LEVELS.length - 1);
  viewport.zoom = ZOOM_LEVELS[level];
  renderExplorer();
}

function handleKeyDown(event) {
  const { selectedNode: node, visibleNodes } = diagram;
  // Moving past either end gives undefined, and the root's parent is -1.
  const selectIfPresent = (target) => target >= 0 && selectNode(target);
  const actionsByKey = {
    ArrowDown: () => selectIfPresent(visibleNodes[visibleNodes.indexOf(node) + 1]),
    ArrowUp: () => selectIfPresent(visibleNodes[visibleNodes.indexOf(node) - 1]),
    ArrowRight: () => (isExpanded(node) ? selectNode(childrenByNode[node][0]) : toggleNode(node)),
    ArrowLeft: () => (isExpanded(node) ? toggleNode(node) : selectIfPresent(nodes.parent[node])),
    Home: () => selectNode(0),
    End: () => selectNode(visibleNodes.at(-1)),
    Enter: () => toggleNode(node),
    " ": () => toggleNode(node),
    "+": () => changeZoom(1),
    "=": () => changeZoom(1),
    "-": () => changeZoom(-1),
  };
  const action = actionsByKey[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

// A printout cannot scroll or expand, so all items are rendered and, unless the tree is
// very large, expanded.
function initPrinting() {
  let expandedNodesOnScreen;
  addEventListener("beforeprint", () => {
    expandedNodesOnScreen = new Set(diagram.expandedNodes);
    if (data.printsAllNodes) expandLargestSplits(Infinity);
    updateLayout();
    renderItems([0, Infinity]);
  });
  addEventListener("afterprint", () => {
    diagram.expandedNodes = expandedNodesOnScreen;
    renderExplorer({ canScrollPage: false });
  });
}

function initDiagram() {
  getElement("expand").onclick = doubleVisibleNodes;
  getElement("collapse").onclick = collapseToRootSplit;
  getElement("fit-to-viewport").onclick = fitToViewport;
  getElement("zoom-in").onclick = () => changeZoom(1);
  getElement("zoom-out").onclick = () => changeZoom(-1);
  diagram.element.addEventListener("keydown", handleKeyDown);
  renderDiagramAxis();
  updateLayout();
  const isSmallTree = nodes.leafCount[0] <= MAX_INITIALLY_EXPANDED_LEAVES;
  // A notebook loads its iframe before sizing it, so the capacity alone could be too small.
  const maxItems = isSmallTree ? Infinity : Math.max(getViewportCapacity(), MIN_INITIAL_ITEMS);
  expandLargestSplits(maxItems, { atLeastOne: true });
  renderExplorer({ canScrollPage: false });
}
