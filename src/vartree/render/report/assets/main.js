// Initializes each component that the page contains.

const PRINTED_CHART_WIDTH = 340;

function renderPruningCurve(width) {
  if (!data.pruningCurve) return;
  const container = getElement("pruning-curve");
  const chartWidth = width ?? measureChartWidth(container);
  setChildren(container, drawPruningCurve(data.pruningCurve, chartWidth));
}

// By default each chart takes the width of its container.
function renderCharts(width) {
  renderPruningCurve(width);
  if (linear) renderEffectCharts(width);
}

initViewport();
initDiagram();
initPrinting();
if (leafTable.element) {
  initLeafTable();
  initForm();
}
renderCharts();
addEventListener("beforeprint", () => renderCharts(PRINTED_CHART_WIDTH));
addEventListener("afterprint", () => renderCharts());

// A phone's keyboard and toolbar change only the height, which must not move anything.
let renderedWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth === renderedWidth) return;
  renderedWidth = innerWidth;
  renderExplorer({ canScrollPage: false });
  renderCharts();
});
