// What each input of the row in the form does to its prediction, with linear leaves.

const MAX_STORED_DIGITS = 6;
const COMPUTED_DIGITS = 4;
const RELATIVE_TOLERANCE = 1e-9;

const isClose = (first, second) =>
  Math.abs(first - second) <= RELATIVE_TOLERANCE * Math.abs(first);

// A factor from a table keeps all its digits, and an interpolated one is rounded.
function formatFactor(factor) {
  const isStored = isClose(factor, Number(factor.toPrecision(MAX_STORED_DIGITS)));
  const maximumSignificantDigits = isStored ? MAX_STORED_DIGITS : COMPUTED_DIGITS;
  return `× ${factor.toLocaleString("en", { maximumSignificantDigits })}`;
}

function formatAmount(amount) {
  const text = formatPrediction(Math.abs(amount), false);
  if (!/[1-9]/.test(text)) return "0";
  return `${amount < 0 ? "−" : "+"}${text}`;
}

function formatStepValue({ feature, effectIndex, value }) {
  const text = formatInputValue(feature.columnIndex, value);
  const { first, last } = feature.effects[effectIndex];
  if (first && value < first.position) return `${text} (as for ${first.text})`;
  if (last && value > last.position) return `${text} (as for ${last.text})`;
  return text;
}

function describeStep(step) {
  const { linearEffect } = step;
  const effect = linear.hasLogLink
    ? formatFactor(Math.exp(linearEffect))
    : formatAmount(linearEffect);
  const [low, high] = step.feature.chart.valueRange ?? [];
  const remark = step.value < low || step.value > high ? ", beyond the edge of the chart" : "";
  return `Your row: ${formatStepValue(step)} gives ${effect}${remark}`;
}

// `changeTexts` are the factor and the amount. An identity link shows only the amount.
function createCalculationRow(title, valueText, [factorText, amountText], result) {
  const texts = [...(linear.hasLogLink ? [factorText] : []), amountText, formatPrediction(result)];
  return createHtml(
    "tr",
    {},
    createHtml("th", { scope: "row" }, title),
    createHtml("td", {}, valueText),
    texts.map(createNumericCell),
  );
}

function createChangeRow(title, valueText, before, after, factor = after / before) {
  const changeTexts = [formatFactor(factor), formatAmount(after - before)];
  return createCalculationRow(title, valueText, changeTexts, after);
}

function createStepRow(step) {
  const { feature, effectIndex, linearEffect, before, after } = step;
  const link = createEffectLink(feature, `${getCardId(feature)}-${effectIndex}`);
  return createChangeRow(link, formatStepValue(step), before, after, Math.exp(linearEffect));
}

function createCalculationRows({ steps, prediction: { value, unclipped } }) {
  const rows = [
    createCalculationRow("Base", "reference row", ["", ""], linear.base),
    steps.map(createStepRow),
  ];
  // An older file predicts by its terms, which the effects' curves may only approximate.
  const total = steps.at(-1)?.after ?? linear.base;
  if (formatAmount(unclipped - total) !== "0" && !isClose(total, unclipped)) {
    rows.push(createChangeRow("Correction", "for approximate curves", total, unclipped));
  }
  if (!isClose(value, unclipped)) {
    const bound = value < unclipped ? "upper" : "lower";
    rows.push(createChangeRow("Clipping", `to the ${bound} bound`, unclipped, value));
  }
  rows.push(createCalculationRow("Prediction", "", ["", ""], value));
  return rows;
}

// `calculation` is null if the form is empty or invalid.
function renderCalculation(calculation) {
  const container = getElement("calculation");
  container.hidden = !calculation;
  setChildren(container.querySelector("tbody"), calculation && createCalculationRows(calculation));
  markRowOnCharts(calculation?.steps ?? []);
}
