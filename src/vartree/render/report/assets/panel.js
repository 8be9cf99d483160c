// The details panel for the selected node.

const MAX_LISTED_BRANCHES = 50;

const STOP_REASON_TEXTS = {
  constant: "Its rows all have the same target.",
  no_split: linear
    ? "No split here gained enough to offset the larger model."
    : "No column offers an allowed split.",
  by_hand: "It was collapsed to a leaf manually.",
  pruned: "Pruning removed the splits below it.",
};

const createSection = (title, ...content) =>
  createHtml("div", {}, createHtml("h3", {}, title), content);
const createNumericCell = (text) => createHtml("td", { class: "numeric" }, text);
const createNodeLink = (node, text) => createLinkButton(text, () => selectNode(node));

function createEquationList(equations) {
  const entries = equations.map(([name, expression]) => {
    // No-break spaces let an equation wrap only before a plus or an equals sign.
    const text = `= ${expression}`.replace(/ (?![+=])/g, "\u00a0");
    return [createHtml("dt", {}, name), createHtml("dd", {}, text)];
  });
  return createHtml("dl", { class: "equations" }, entries);
}

function createStatisticsList(node) {
  const valueName = isLeaf(node) && !linear ? "Predicts" : capitalize(names.value);
  const statistics = [
    [valueName, nodes.valueText[node]],
    [capitalize(names.dispersion), nodes.dispersionText[node]],
  ];
  if (linear) statistics.push([errorMetric.name, errorMetric.texts[node]]);
  statistics.push(
    ["Rows", formatInteger(nodes.rowCount[node])],
    [nodes.weight ? `Proportion of ${names.weight}` : "Proportion", nodes.weightFractionText[node]],
  );
  const entries = statistics.map(([name, text]) =>
    createHtml("div", {}, createHtml("dt", {}, name), createHtml("dd", {}, text)),
  );
  return createHtml("dl", { class: "statistics" }, entries);
}

function drawDistributionChart(node, width) {
  const axisWidth = width - 20;
  const group = createSvg(
    "g",
    { transform: "translate(10,4)" },
    drawDistribution(node, axisWidth, 36),
    drawTargetTicks(axisWidth, 54),
  );
  return createChart(width, 62, `Distribution of ${names.target} in node ${node}`, group);
}

function createBranchRow(child) {
  const linkCell = createHtml("td", {}, createNodeLink(child, nodes.branchText[child]));
  const texts = [
    formatInteger(nodes.rowCount[child]),
    nodes.valueText[child],
    errorMetric.texts[child],
  ];
  return createHtml("tr", {}, linkCell, texts.map(createNumericCell));
}

function createBranchSection(node) {
  const children = childrenByNode[node];
  const titles = ["Rows", capitalize(names.value), errorMetric.name];
  const numericHeadings = titles.map((title) => createHtml("th", { class: "numeric" }, title));
  const headerRow = createHtml("tr", {}, createHtml("th", {}, "Branch"), numericHeadings);
  const rows = children.slice(0, MAX_LISTED_BRANCHES).map(createBranchRow);
  return createSection(
    "Its branches",
    createHtml("table", {}, createHtml("thead", {}, headerRow), createHtml("tbody", {}, rows)),
    rows.length < children.length &&
      createNote(`The first ${rows.length} of ${formatInteger(children.length)} branches.`),
  );
}

function createRankingRow({
  columnName,
  splitText,
  scoreText,
  relativeScore,
  isWinner,
  isPenalized,
}) {
  const bar = createSvg("rect", { width: `${100 * relativeScore}%`, height: "100%", rx: 2 });
  return createHtml(
    "tr",
    { class: isWinner ? "winner" : null },
    createHtml("th", { scope: "row" }, columnName, " ", createHtml("small", {}, splitText)),
    createHtml("td", { class: "bar" }, createSvg("svg", { "aria-hidden": true }, bar)),
    createNumericCell(isPenalized ? `${scoreText} †` : scoreText),
  );
}

function createRankingSection(node, { ranking, rankedColumnCount }) {
  if (!ranking?.length) return null;
  const sentences = [
    `The proportion of this group's ${names.impurity} that each column's best split removes.`,
  ];
  if (rankedColumnCount > ranking.length) {
    sentences.push(`The top ${ranking.length} of ${formatInteger(rankedColumnCount)}.`);
  }
  if (ranking.some((entry) => !entry.splitText)) {
    sentences.push("Splits that could single out a few rows are not named.");
  }
  if (ranking.some((entry) => entry.isPenalized)) {
    sentences.push("† Adjusted for high cardinality: many categories give some gain by chance.");
  }
  return createSection(
    isLeaf(node) ? "Splits not made" : "Runners-up",
    createHtml("table", { class: "bar-chart ranking" }, ranking.map(createRankingRow)),
    createNote(sentences.join(" ")),
  );
}

function createGainCurveSection(node, { gainCurve }, width) {
  if (!gainCurve) return null;
  const title = `Proportion of the ${names.impurity} that other cuts remove`;
  return createSection(title, drawGainCurve(gainCurve, getSplitColumn(node), width));
}

function formatConclusion(node, { reductionText }) {
  if (isLeaf(node)) {
    const stopReason = data.stopReasonNames[nodes.stopReason[node]];
    const stopText = STOP_REASON_TEXTS[stopReason] ?? `The ${stopReason} setting stopped it.`;
    return `It predicts ${linear ? "by the base and its effects" : nodes.valueText[node]}. ${stopText}`;
  }
  const splitText = `It splits on ${getSplitColumn(node).name}`;
  if (!reductionText) return `${splitText}.`;
  return `${splitText}, which removes ${reductionText} of the ${names.impurity} among its rows.`;
}

function createDecisionBlock({ text, equations }) {
  return text ? createHtml("p", {}, text) : createEquationList(equations);
}

function createCalculationSection(node, { equations, scaleText, decision }) {
  if (!equations && !decision) return null;
  return createSection(
    isLeaf(node) ? "Why it is a leaf" : "The arithmetic",
    scaleText && createNote(`In units of ${scaleText}.`),
    equations && createEquationList(equations),
    decision?.map(createDecisionBlock),
  );
}

// Explains why the panel has no ranking or gain curve for the node.
function createOmissionNote(node, { ranking }) {
  if (ranking || linear) return null;
  if (data.hasTrainingData) {
    return createNote(
      "Only the largest nodes are worked through in full. " +
        `For this one, run vartree steps with --model and --node ${node}.`,
    );
  }
  if (isLeaf(node)) return null;
  return createNote("The threshold curve and the runner-up columns need the training data.");
}

function createSummary(node, explanation, width) {
  const editMark = nodes.editMark[node];
  const clauses = getRuleClauses(node).map((clause) => createHtml("li", {}, clause));
  return createHtml(
    "div",
    {},
    createHtml("h2", {}, `${isLeaf(node) ? "Leaf" : "Node"} ${node}`, editMark && `, ${editMark}`),
    createHtml("p", { class: "conclusion" }, formatConclusion(node, explanation)),
    createHtml("ul", { class: "rule" }, clauses),
    createStatisticsList(node),
    drawDistributionChart(node, width),
  );
}

function renderPanel(node) {
  const panel = getElement("panel");
  const explanation = data.explanations[node] ?? {};
  const chartWidth = clamp(panel.clientWidth - 36, 280, 520);
  setChildren(
    panel,
    createSummary(node, explanation, chartWidth),
    linear && createEffectsSection(node),
    hasChildren(node) && createBranchSection(node),
    createGainCurveSection(node, explanation, chartWidth),
    createRankingSection(node, explanation),
    createCalculationSection(node, explanation),
    createOmissionNote(node, explanation),
  );
}
