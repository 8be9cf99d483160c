// The charts of linear leaves' effects. Each takes a `chart` from effect_chart_data.py, and the
// `step` of the row in the form, if there is one.

const CURVE_CHART_HEIGHT = 260;
const HISTOGRAM_HEIGHT = 30;
const SERIES_STYLE_COUNT = 6; // matches .series-* in report.css
const SERIES_SPACING = 7;

const getSeriesClass = (index) => `series series-${index % SERIES_STYLE_COUNT}`;

// A value outside the range maps to the nearer end. A difference of halves cannot overflow.
function normalizeValue(value, [low, high]) {
  return clamp((value / 2 - low / 2) / (high / 2 - low / 2), 0, 1);
}

function drawRectangle(className, x, y, width, height) {
  return createSvg("rect", { class: className, x, y, width, height });
}

function drawCircle(className, cx, cy, r) {
  return createSvg("circle", { class: className, cx, cy, r });
}

// Hides the parts of `children` outside the rectangle, without changing their coordinates.
function clipToRectangle(x, y, width, height, children) {
  const viewBox = `${x} ${y} ${width} ${height}`;
  return createSvg("svg", { x, y, width, height, viewBox }, children);
}

// Draws the ticks of a horizontal axis, omitting any that would overlap an earlier one in `ticks`.
function drawHorizontalTicks(ticks, scaleX, y, chartWidth) {
  const labels = [];
  return ticks.map(([position, fullText]) => {
    const text = truncateAxisText(fullText, chartWidth / 3);
    const radius = measureAxisText(text) / 2;
    const x = clamp(scaleX(position), radius, chartWidth - radius);
    if (labels.some((other) => Math.abs(x - other.x) < radius + other.radius + 6)) return null;
    labels.push({ x, radius });
    return [drawPath("axis", `M${scaleX(position)},${y}v4`), drawText(text, x, y + 16, "middle")];
  });
}

// A slot is a category or a group of them on an axis. Returns -1 if none has `value`.
function findSlotIndex(slots, value) {
  const category = Number.isNaN(value) ? null : value;
  return slots.findIndex((slot) => slot.categories.includes(category));
}

// Returns the position of `value` on a curve's horizontal axis, or null if it has none.
function findCurvePosition({ slots, valueRange }, value) {
  if (!slots) return Number.isNaN(value) ? null : normalizeValue(value, valueRange);
  const index = findSlotIndex(slots, value);
  return index < 0 ? null : (index + 0.5) / slots.length;
}

// An estimate is a position, and the effect and the ends of its interval there.
function drawCurveSeries(estimates, hasMarkers, scaleX, scaleY) {
  const formatPoints = (index) => estimates.map((row) => `${scaleX(row[0])},${scaleY(row[index])}`);
  const outline = [...formatPoints(2), ...formatPoints(3).reverse()];
  return [
    createSvg("polygon", { class: "band", points: outline.join(" ") }),
    createSvg("polyline", { points: formatPoints(1).join(" ") }),
    (hasMarkers || estimates.length === 1) &&
      estimates.map(([x, y]) => drawCircle("marker", scaleX(x), scaleY(y), 3)),
  ];
}

function drawHistogram({ bars, barsExtent: [start, end] }, scaleX, bottom) {
  const barWidth = (scaleX(end) - scaleX(start)) / bars.length;
  return bars.map((fraction, index) => {
    const height = fraction && Math.max(fraction * (HISTOGRAM_HEIGHT - 6), 1);
    const x = scaleX(start) + index * barWidth;
    return drawRectangle("row-bar", x + 0.5, bottom - height, Math.max(barWidth - 1, 0.5), height);
  });
}

// Draws a number's effect, or that of ordered categories, above a histogram of the rows.
function drawCurveChart(chart, step, width) {
  const left = Math.max(measureWidestTick(chart.effectTicks), measureAxisText("rows")) + 8;
  const right = width - 8;
  const top = 24;
  const axisY = CURVE_CHART_HEIGHT - 38;
  const bottom = chart.bars.length ? axisY - HISTOGRAM_HEIGHT : axisY;
  const scaleX = (x) => left + x * (right - left);
  const scaleY = (y) => bottom - y * (bottom - top);

  const gridLines = chart.effectTicks.map(([y, text]) => [
    drawPath("grid", `M${left},${scaleY(y)}H${right}`),
    drawText(text, left - 6, scaleY(y) + 4, "end"),
  ]);
  const series = chart.series.map((estimates, index) =>
    createSvg(
      "g",
      { class: getSeriesClass(index) },
      drawCurveSeries(estimates, chart.hasMarkers, scaleX, scaleY),
    ),
  );
  const trendStart = chart.trendStart && scaleX(chart.trendStart);
  const rowPosition = step ? findCurvePosition(chart, step.value) : null;
  const rowY = step && scaleY(normalizeValue(step.linearEffect, chart.effectRange));
  return createChart(
    width,
    CURVE_CHART_HEIGHT,
    `Effect of ${chart.valueTitle}`,
    drawText(truncateAxisText(linear.effectTitle, width), 0, 12, "start"),
    trendStart && [
      drawRectangle("trend-area", trendStart, top, right - trendStart, axisY - top),
      drawText("trend", (trendStart + right) / 2, axisY - 6, "middle"),
    ],
    gridLines,
    drawPath("neutral-line", `M${left},${scaleY(normalizeValue(0, chart.effectRange))}H${right}`),
    clipToRectangle(left - 3, top, right - left + 6, bottom - top, series),
    chart.bars.length > 0 && [
      drawHistogram(chart, scaleX, axisY),
      drawText("rows", left - 6, axisY - 2, "end"),
    ],
    drawPath("axis", `M${left},${axisY}H${right}`),
    drawHorizontalTicks(chart.valueTicks, scaleX, axisY, width),
    drawText(truncateAxisText(chart.valueTitle, right - left), scaleX(0.5), axisY + 34, "middle"),
    rowPosition !== null && [
      drawPath("drop-line screen-only", `M${scaleX(rowPosition)},${rowY}V${axisY}`),
      drawCircle("selected-point screen-only", scaleX(rowPosition), rowY, 6),
    ],
  );
}

// Names as many of the slot's categories as fit in `maxWidth`, and counts the rest.
function formatSlotLabel({ labels, categories }, maxWidth) {
  for (let count = labels.length; ; count--) {
    const text = labels.slice(0, count).join(", ");
    const omittedCount = categories.length - count;
    const suffix = omittedCount ? `, +${formatInteger(omittedCount)}` : "";
    const textWidth = maxWidth - measureAxisText(suffix);
    if (count === 1 || measureAxisText(text) <= textWidth)
      return truncateAxisText(text, textWidth) + suffix;
  }
}

// Draws a dot and an interval for each group of categories, beside a bar of its rows.
function drawGroupChart(chart, step, width) {
  const { slots, bars, series } = chart;
  const labels = slots.map((slot) => formatSlotLabel(slot, 0.4 * width));
  const barsWidth = bars.length ? 44 : 0;
  const left = findMaximum(labels.map(measureAxisText)) + 10;
  const right = width - barsWidth - 10;
  const top = 20;
  const slotHeight = 15 + SERIES_SPACING * series.length;
  const axisY = top + slots.length * slotHeight;
  const scaleX = (x) => left + clamp(x, 0, 1) * (right - left);
  const getY = (slotIndex, seriesIndex = (series.length - 1) / 2) =>
    top + (slotIndex + 0.5) * slotHeight + SERIES_SPACING * (seriesIndex - (series.length - 1) / 2);

  const dots = series.map((estimates, seriesIndex) =>
    createSvg(
      "g",
      { class: getSeriesClass(seriesIndex) },
      estimates.map(([slotIndex, effect, low, high]) => {
        const y = getY(slotIndex, seriesIndex);
        return [
          drawPath("interval", `M${scaleX(low)},${y}H${scaleX(high)}`),
          drawCircle("marker", scaleX(effect), y, 3.5),
        ];
      }),
    ),
  );
  const rowBars = bars.map((fraction, index) => {
    const barWidth = fraction && Math.max(fraction * barsWidth, 1);
    return drawRectangle("row-bar", width - barsWidth, getY(index) - 5, barWidth, 10);
  });
  const neutralPosition = normalizeValue(0, chart.effectRange);
  const getDistance = ([position]) => Math.abs(position - neutralPosition);
  const ticksFromNeutral = chart.effectTicks.toSorted((a, b) => getDistance(a) - getDistance(b));
  const omissionText = chart.omittedGroupCount ? `The ${slots.length} largest groups of ` : "";
  const rowSlot = step ? findSlotIndex(slots, step.value) : -1;
  const rowX = step && scaleX(normalizeValue(step.linearEffect, chart.effectRange));
  return createChart(
    width,
    axisY + 38,
    `Effect of ${chart.valueTitle}`,
    drawText(truncateAxisText(omissionText + chart.valueTitle, right), 0, 12, "start"),
    bars.length > 0 && drawText("rows", width - barsWidth, 12, "start"),
    chart.effectTicks.map(([x]) => drawPath("grid", `M${scaleX(x)},${top}V${axisY}`)),
    drawPath("neutral-line", `M${scaleX(neutralPosition)},${top}V${axisY}`),
    labels.map((label, index) => drawText(label, left - 8, getY(index) + 4, "end")),
    dots,
    rowBars,
    drawPath("axis", `M${left},${axisY}H${right}`),
    drawHorizontalTicks(ticksFromNeutral, scaleX, axisY, width),
    drawText(truncateAxisText(linear.effectTitle, width), width / 2, axisY + 34, "middle"),
    rowSlot >= 0 &&
      drawCircle("selected-point screen-only", rowX, getY(rowSlot, step.effectIndex), 6),
  );
}
