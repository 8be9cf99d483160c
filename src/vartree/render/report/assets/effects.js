// The effects of linear leaves: their charts, and which of them hold in a node. Their tables are in
// the page's HTML.

let stepByFeature = new Map(); // for the row in the form

const getCardId = (feature) => `effect-${feature.columnIndex}`;
const createEffectLink = (feature, cardId = getCardId(feature)) =>
  createHtml("a", { href: `#${cardId}` }, feature.name);
const joinElements = (elements) => elements.map((element, index) => [index > 0 && ", ", element]);

function renderEffectChart(feature, width) {
  const step = stepByFeature.get(feature);
  const drawChart = feature.chart.kind === "curve" ? drawCurveChart : drawGroupChart;
  const card = getElement(getCardId(feature));
  setChildren(card.querySelector(".effect-chart"), drawChart(feature.chart, step, width));
  card.querySelector(".row-caption").textContent = step ? describeStep(step) : "";
}

// All charts have one width. Measuring it for each would lay the page out again each time.
function measureEffectChartWidth() {
  const container = document.querySelector(".effect-chart");
  return container && measureChartWidth(container);
}

function renderEffectCharts(width = measureEffectChartWidth()) {
  for (const feature of linear.features) renderEffectChart(feature, width);
}

// Marks the row of `steps` on the charts, and redraws only those whose mark changes.
function markRowOnCharts(steps) {
  const previousSteps = stepByFeature;
  stepByFeature = new Map(steps.map((step) => [step.feature, step]));
  const width = measureEffectChartWidth();
  for (const feature of linear.features) {
    const [previous, current] = [previousSteps.get(feature), stepByFeature.get(feature)];
    const isUnchanged =
      previous?.effectIndex === current?.effectIndex && Object.is(previous?.value, current?.value);
    if (!isUnchanged) renderEffectChart(feature, width);
  }
}

// Returns links to the features' effects, by where they hold: in all leaves of the tree, in all
// those under `node`, or in only some of those.
function classifyEffects(node) {
  const links = { common: [], specific: [], varying: [] };
  for (const feature of linear.features) {
    const leafCounts = feature.effects.map(
      ({ leaves }) => leaves.filter((leaf) => getPath(leaf).includes(node)).length,
    );
    const effectIndex = leafCounts.indexOf(nodes.leafCount[node]);
    if (effectIndex >= 0) {
      const isCommon = feature.effects[effectIndex].leaves.length === nodes.leafCount[0];
      const link = createEffectLink(feature, `${getCardId(feature)}-${effectIndex}`);
      links[isCommon ? "common" : "specific"].push(link);
    } else if (leafCounts.some(Boolean)) {
      links.varying.push(createEffectLink(feature));
    }
  }
  return links;
}

function createLinkParagraph(title, links, attributes = {}) {
  return links.length > 0 && createHtml("p", attributes, `${title}: `, joinElements(links), ".");
}

const SPECIFIC_EFFECTS_TITLE = "Different from other leaves";

function createSpecificEffectsNote(leaf) {
  const { specific } = classifyEffects(leaf);
  return createLinkParagraph(SPECIFIC_EFFECTS_TITLE, specific, { class: "note screen-only" });
}

function createEffectsSection(node) {
  const { common, specific, varying } = classifyEffects(node);
  const paragraphs = [
    createLinkParagraph(SPECIFIC_EFFECTS_TITLE, specific),
    createLinkParagraph("Depending on the branch", varying),
    createLinkParagraph("As in all leaves", common),
  ].filter(Boolean);
  const content = paragraphs.length ? paragraphs : createNote("None: it predicts the base.");
  return createSection("Effects that hold here", content);
}
