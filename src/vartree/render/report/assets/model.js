// The tree's structure and rules, and prediction for a row.
//
// A row maps each column index to a number, a date in microseconds, or a category index. NaN is a
// missing value.

const data = JSON.parse(getElement("data").textContent);
const { names, nodes, columns, routes, distributions, linear } = data;

const childrenByNode = nodes.parent.map(() => []);
const depthByNode = [0];
for (let node = 1; node < nodes.parent.length; node++) {
  const parent = nodes.parent[node];
  childrenByNode[parent].push(node);
  depthByNode[node] = depthByNode[parent] + 1;
}

const isLeaf = (node) => nodes.columnIndex[node] < 0;
// A notebook's page omits deep nodes, so a split can lack its children.
const hasChildren = (node) => childrenByNode[node].length > 0;
const getSplitColumn = (node) => columns[nodes.columnIndex[node]];

// Returns the nodes from the root to `node`, inclusive.
function getPath(node) {
  const path = [];
  for (let current = node; current >= 0; current = nodes.parent[current]) path.push(current);
  return path.reverse();
}

const getAncestors = (node) => getPath(node).slice(0, -1);

function listPreorder(shouldDescend) {
  const order = [];
  const stack = [0];
  while (stack.length) {
    const node = stack.pop();
    order.push(node);
    if (!shouldDescend(node)) continue;
    for (const child of [...childrenByNode[node]].reverse()) stack.push(child);
  }
  return order;
}

// Returns one clause for each column on the path. A clause includes the earlier ones on its column.
function getRuleClauses(node) {
  if (node === 0) return [nodes.clauseText[0]];
  const clausesByColumn = new Map();
  for (const pathNode of getPath(node).slice(1)) {
    clausesByColumn.set(nodes.columnIndex[nodes.parent[pathNode]], nodes.clauseText[pathNode]);
  }
  return [...clausesByColumn.values()];
}

function findBranch(route, value) {
  if (Number.isNaN(value)) return route.missingBranch;
  if (route.categorySets) {
    const branch = route.categorySets.findIndex((categories) => categories.includes(value));
    return branch < 0 ? route.unseenBranch : branch;
  }
  // A null threshold splits missing values from all others.
  return route.threshold === null || value <= route.threshold ? 0 : 1;
}

function findLeaf(row) {
  let node = 0;
  while (!isLeaf(node)) {
    const branch = findBranch(routes[node], row[nodes.columnIndex[node]]);
    node = childrenByNode[node][branch];
  }
  return node;
}

const OPERATORS = {
  "+": (left, right) => left + right,
  "-": (left, right) => left - right,
  "/": (left, right) => left / right,
};

const isSlopeTerm = (term) => "operations" in term;

// Returns what the term's coefficient multiplies, as compute_term_inputs in model/formulas.py does.
function computeTermInput(term, value) {
  if (isSlopeTerm(term)) {
    let input = Number.isNaN(value) ? term.fillValue : clamp(value, term.low, term.high);
    for (const [operator, operand] of term.operations) input = OPERATORS[operator](input, operand);
    return term.isLog ? Math.log(input) : input;
  }
  if (Number.isNaN(value)) return Number(term.includesMissing);
  if (term.categories) return Number(term.categories.includes(value));
  return Number(term.isAbove ? value > term.threshold : value <= term.threshold);
}

// Returns the sum of the formulas on the path to `leaf`, with the leaf's clip bounds.
function getFullFormula(leaf) {
  const formulas = getPath(leaf).map((node) => linear.formulas[node]);
  const { low, high } = linear.formulas[leaf];
  const intercept = formulas.reduce((total, formula) => total + formula.intercept, 0);
  return { intercept, terms: formulas.flatMap((formula) => formula.terms), low, high };
}

// Returns the value of a formula or of an effect, on the scale of the link.
function sumTerms({ intercept, terms }, row) {
  let total = intercept;
  for (const term of terms)
    total += term.coefficient * computeTermInput(term, row[term.columnIndex]);
  return total;
}

const applyInverseLink = (linearSum) => (linear.hasLogLink ? Math.exp(linearSum) : linearSum);

// Returns each feature that has an effect in `leaf`, with the index of that effect.
function listLeafEffects(leaf) {
  return linear.features
    .map((feature) => ({
      feature,
      effectIndex: feature.effects.findIndex((effect) => effect.leaves.includes(leaf)),
    }))
    .filter(({ effectIndex }) => effectIndex >= 0);
}

// Returns one step for each effect in `leaf`, with the result before and after it is applied.
function listEffectSteps(leaf, row) {
  let total = linear.base;
  return listLeafEffects(leaf).map(({ feature, effectIndex }) => {
    const linearEffect = sumTerms(feature.effects[effectIndex], row);
    const before = total;
    total = linear.hasLogLink ? total * Math.exp(linearEffect) : total + linearEffect;
    const value = row[feature.columnIndex];
    return { feature, effectIndex, value, linearEffect, before, after: total };
  });
}

// Formats a formula's result with the precision of the errors on the page.
function formatPrediction(value, asYears = linear.asYears) {
  const { lastDigitExponent } = linear;
  if (lastDigitExponent === null || !value || !Number.isFinite(value)) return String(value);
  const decimals = Math.max(-lastDigitExponent, 0);
  if (decimals <= 10 && Math.abs(value) < 1e16) {
    return value.toLocaleString("en", {
      minimumFractionDigits: decimals,
      maximumFractionDigits: decimals,
      useGrouping: !asYears,
    });
  }
  const exponent = Math.floor(Math.log10(Math.abs(value)));
  return value.toExponential(clamp(exponent - lastDigitExponent, 1, 16));
}

function predictAtLeaf(leaf, row) {
  if (!linear) return { value: nodes.value[leaf], text: nodes.valueText[leaf] };
  const formula = getFullFormula(leaf);
  const unclipped = applyInverseLink(sumTerms(formula, row));
  const value = clamp(unclipped, formula.low, formula.high);
  return { value, text: formatPrediction(value), unclipped };
}

// The training error of each node's own prediction.
const errorMetric = linear
  ? { name: "RMSE", values: linear.rmse, texts: linear.rmseText }
  : { name: names.dispersion, values: distributions.dispersions, texts: nodes.dispersionText };

// Returns the indices of the input columns that determine the prediction of a row in `leaf`.
function getUsedInputColumns(leaf) {
  const effects = linear ? listLeafEffects(leaf) : [];
  const splitIndices = getAncestors(leaf).map((node) => nodes.columnIndex[node]);
  const effectIndices = effects.map(({ feature }) => feature.columnIndex);
  return new Set([...splitIndices, ...effectIndices].map((index) => columns[index].sourceIndex));
}

// Returns the CSS `background` and text `color` for a position from 0 to 1 on the target axis.
function getColors(position) {
  const { colorCenter, colorScale, palette } = distributions;
  const fraction = 0.5 + Math.tanh((position - colorCenter) / colorScale) / 2;
  return palette[Math.round(fraction * (palette.length - 1))];
}
