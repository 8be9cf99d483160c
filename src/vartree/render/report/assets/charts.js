// SVG charts: distributions on the shared target axis, the gain curve and the pruning curve.

const DISTRIBUTION_WIDTH = 170; // in the diagram and in the leaf table
const MAX_BAR_HEIGHT = 9; // matches inspection/target_distribution.py
const COLOR_BAR_STEPS = 48;
const MIN_CHART_WIDTH = 280;

const measureChartWidth = (container) => Math.max(container.clientWidth, MIN_CHART_WIDTH);

function drawPath(className, pathData) {
  return createSvg("path", { class: className, d: pathData });
}

function drawText(text, x, y, anchor, className = "axis-text") {
  return createSvg("text", { class: className, x, y, "text-anchor": anchor }, text);
}

// `digits` has one digit for the height of each bar.
function buildHistogramPath(digits, width, height) {
  const barWidth = width / digits.length;
  const firstBar = digits.search(/[1-9]/);
  const barHeights = [...digits.slice(firstBar).replace(/0+$/, "")];
  const bars = barHeights.map((digit) => `V${height * (1 - digit / MAX_BAR_HEIGHT)}h${barWidth}`);
  return `M${firstBar * barWidth},${height}${bars.join("")}V${height}Z`;
}

// Draws the node's histogram, or else its value ± its dispersion, with the top left at the origin.
function drawDistribution(node, width, height) {
  const fill = getColors(distributions.positions[node]).background;
  const valueX = distributions.positions[node] * width;
  const digits = distributions.histograms?.[node];
  let shape, marker;
  if (digits) {
    shape = createSvg("path", {
      class: "shape",
      fill,
      d: buildHistogramPath(digits, width, height),
    });
    marker = drawPath("value-marker", `M${valueX},${height - 3}v7`);
  } else {
    const radius = distributions.dispersions[node] * width;
    const left = clamp(valueX - radius, 0, width);
    const right = clamp(valueX + radius, 0, width);
    shape = createSvg("rect", {
      class: "shape",
      fill,
      x: left,
      y: height - 10,
      width: right - left,
      height: 10,
      rx: 2,
    });
    marker = drawPath("value-marker", `M${valueX},${height - 14}v18`);
  }
  const baseline = drawPath("axis", `M0,${height}H${width}`);
  return createSvg("g", { class: "distribution" }, baseline, shape, marker);
}

// A tick is a pair of a position from 0 to 1 and a text.
const measureWidestTick = (ticks) => findMaximum(ticks.map(([, text]) => measureAxisText(text)));

// Returns as many evenly spaced ticks of the target axis as fit without overlapping.
function selectTargetTicks(width) {
  const { ticks } = distributions;
  if (ticks.length < 2) return ticks;
  const [[firstPosition], [secondPosition]] = ticks;
  const spacing = (secondPosition - firstPosition) * width;
  const stride = Math.ceil((measureWidestTick(ticks) + 4) / spacing);
  return ticks.filter((_, index) => index % stride === 0);
}

function drawTargetTicks(width, y) {
  return selectTargetTicks(width).map(([position, text]) => {
    const halfWidth = measureAxisText(text) / 2;
    const x = clamp(position * width, halfWidth - 8, width - halfWidth + 8);
    return drawText(text, x, y, "middle");
  });
}

// Draws the ticks of the target axis above its color bar.
function drawTargetAxis(attributes = {}) {
  const width = DISTRIBUTION_WIDTH;
  const colorBar = Array.from({ length: COLOR_BAR_STEPS }, (_, index) => {
    const x = (index * width) / COLOR_BAR_STEPS;
    const fill = getColors((index + 0.5) / COLOR_BAR_STEPS).background;
    return createSvg("rect", { x, y: 16, width: width / COLOR_BAR_STEPS + 0.5, height: 5, fill });
  });
  return createSvg(
    "svg",
    { width, height: 22, ...attributes },
    drawTargetTicks(width, 11),
    colorBar,
  );
}

function createChart(width, height, description, ...children) {
  const viewBox = `0 0 ${width} ${height}`;
  return createSvg(
    "svg",
    { class: "chart", viewBox, role: "img", "aria-label": description },
    children,
  );
}

// Draws within axes. Its methods take coordinates in the unit square.
class PlotArea {
  constructor(width, height, yTicks) {
    this.width = width;
    this.height = height;
    this.yTicks = yTicks;
    this.leftMargin = measureWidestTick(yTicks) + 8;
  }

  scaleX(x) {
    return this.leftMargin + 8 + x * (this.width - this.leftMargin - 20);
  }

  scaleY(y) {
    return 22 + (1 - y) * (this.height - 60);
  }

  formatPoints(points) {
    return points.map(([x, y]) => `${this.scaleX(x)},${this.scaleY(y)}`).join(" ");
  }

  drawAxes(xTitle) {
    const gridLines = this.yTicks.map(([y, text]) => [
      drawPath(y === 0 ? "axis" : "grid", `M${this.leftMargin},${this.scaleY(y)}H${this.width}`),
      drawText(text, this.leftMargin - 6, this.scaleY(y) + 4, "end"),
    ]);
    const title = truncateAxisText(xTitle, this.width - this.leftMargin);
    return [gridLines, drawText(title, this.scaleX(0.5), this.height - 4, "middle")];
  }

  drawXTick(x, text, anchor = "middle") {
    return drawText(text, this.scaleX(x), this.scaleY(0) + 16, anchor);
  }

  drawLine(points, className = "line") {
    return createSvg("polyline", { class: className, points: this.formatPoints(points) });
  }

  drawErrorBand(upperPoints, lowerPoints) {
    const outline = [...upperPoints, ...[...lowerPoints].reverse()];
    return createSvg("polygon", { class: "error-band", points: this.formatPoints(outline) });
  }

  drawPoint([x, y], className = "dot", radius = 2.2) {
    return createSvg("circle", {
      class: className,
      cx: this.scaleX(x),
      cy: this.scaleY(y),
      r: radius,
    });
  }

  drawSelectedPoint([x, y], text) {
    let anchor = "middle";
    if (x < 0.15) anchor = "start";
    if (x > 0.85) anchor = "end";
    return [
      drawPath("drop-line", `M${this.scaleX(x)},${this.scaleY(1)}V${this.scaleY(0)}`),
      this.drawPoint([x, y], "selected-point", 5),
      drawText(text, this.scaleX(x), this.scaleY(1) - 10, anchor, "callout"),
    ];
  }
}

function drawGainCurve({ points, fitted, endTexts, ticks }, column, width) {
  const xTitle = column.categories.length
    ? "categories on the lower side"
    : `threshold on ${column.name}`;
  const area = new PlotArea(width, 165, ticks);
  return createChart(
    width,
    area.height,
    `Reduction in ${names.impurity} against ${xTitle}`,
    area.drawAxes(xTitle),
    area.drawXTick(0, endTexts[0], "start"),
    area.drawXTick(1, endTexts[1], "end"),
    area.drawLine(points),
    points.map((point) => area.drawPoint(point)),
    fitted && area.drawSelectedPoint(points[fitted.index], fitted.text),
  );
}

// Returns the powers of ten up to `maxSize`, and their multiples by 2 and 5 if `width` allows.
function selectLogTicks(maxSize, width) {
  const factors = Math.log10(maxSize) * 130 < width ? [1, 2, 5] : [1];
  const exponents = [0, 1, 2, 3, 4, 5, 6];
  const sizes = exponents.flatMap((exponent) => factors.map((factor) => factor * 10 ** exponent));
  return sizes.filter((size) => size <= maxSize);
}

function drawPruningCurve({ points, ticks, sizeUnit }, width) {
  const maxSize = Math.max(points.at(-1).size, 2);
  const normalizeSize = (size) => Math.log(size) / Math.log(maxSize);
  const buildSeries = (getY) => points.map((point) => [normalizeSize(point.size), getY(point)]);
  const trainErrors = buildSeries((point) => point.trainError);
  const cvErrors = buildSeries((point) => point.cvError);
  const upperErrors = buildSeries((point) => point.cvError + point.standardError);
  const lowerErrors = buildSeries((point) => point.cvError - point.standardError);
  const selectedIndex = points.findIndex((point) => point.isSelected);
  const selectedSize = formatCount(points[selectedIndex].size, sizeUnit.singular, sizeUnit.plural);
  const area = new PlotArea(width, 250, ticks);
  return createChart(
    width,
    area.height,
    `Cross-validated and training error against the number of ${sizeUnit.plural}`,
    area.drawAxes(`${sizeUnit.plural} (log scale)`),
    selectLogTicks(maxSize, width).map((size) =>
      area.drawXTick(normalizeSize(size), formatInteger(size)),
    ),
    area.drawErrorBand(upperErrors, lowerErrors),
    area.drawLine(trainErrors, "line training"),
    area.drawLine(cvErrors),
    area.drawSelectedPoint(cvErrors[selectedIndex], `this tree: ${selectedSize}`),
  );
}
