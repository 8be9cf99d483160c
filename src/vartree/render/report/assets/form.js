// The form that predicts a row which the user enters, and highlights its path in the tree.

const UNLISTED_CATEGORY = -1; // matches effect_chart_data.py

const hasTextInput = (column) => column.kind in PARSERS_BY_KIND;

function getPlaceholder(column) {
  if (column.kind === "date" || column.timeKind || column.isPercent) {
    return `e.g. ${getExampleInput(column)}`;
  }
  return column.style === "zero-one" ? "0 or 1" : "missing";
}

function createControl(column, columnIndex) {
  const attributes = { id: `field-${columnIndex}`, autocomplete: "off", "data-column": columnIndex };
  if (hasTextInput(column)) {
    const placeholder = getPlaceholder(column);
    return createHtml("input", { ...attributes, type: "text", placeholder, spellcheck: false });
  }
  const createOption = (text, value) => createHtml("option", { value }, text);
  return createHtml(
    "select",
    attributes,
    createOption("(missing)", ""),
    column.categories.map((category, index) => createOption(category, index)),
    column.kind === "category" && createOption("(any category not listed)", UNLISTED_CATEGORY),
  );
}

function createField(column, columnIndex) {
  const control = createControl(column, columnIndex);
  const label = createHtml("label", {}, createHtml("span", {}, column.name), control);
  return { column, columnIndex, control, label };
}

// Date parts have no field, because they are derived from their source column.
const formFields = Object.entries(columns)
  .filter(([, column]) => !column.datePart)
  .map(([columnIndex, column]) => createField(column, Number(columnIndex)));

// Returns NaN for a missing value, and undefined for invalid text.
function parseField({ column, control }) {
  const text = control.value.trim();
  if (!text) return NaN;
  if (!hasTextInput(column)) return Number(text);
  if (column.missingCodes.includes(text)) return NaN;
  const value = PARSERS_BY_KIND[column.kind](text, column);
  return column.missingCodes.includes(value) ? NaN : value;
}

// Returns the row of parsed values, and marks each control as valid or invalid.
function readFormRow() {
  const row = {};
  for (const field of formFields) {
    row[field.columnIndex] = parseField(field);
    field.control.setAttribute("aria-invalid", row[field.columnIndex] === undefined);
  }
  return row;
}

// Each takes a result of `parseLocalTime` and returns a category index, or for `time`, seconds.
const DATE_PART_GETTERS = {
  weekday: (date) => (date.getUTCDay() + 6) % 7,
  month: (date) => date.getUTCMonth(),
  day: (date) => date.getUTCDate() - 1,
  hour: (date) => date.getUTCHours(),
  time: (date) => (date.getUTCHours() * 60 + date.getUTCMinutes()) * 60 + date.getUTCSeconds(),
};

// Returns the UTC offset, in seconds, of the named `timeZone` at `milliseconds` since 1970.
function getUtcOffset(timeZone, milliseconds) {
  const format = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  const match = /GMT(?:([+-])(\d\d):(\d\d)(?::(\d\d))?)?/.exec(format.format(milliseconds));
  const [, sign, hours = 0, minutes = 0, seconds = 0] = match;
  const magnitude = hours * 3600 + minutes * 60 + Number(seconds);
  return sign === "-" ? -magnitude : magnitude;
}

// Returns a Date whose UTC fields hold the wall-clock time of `text` in the column's time zone.
function parseLocalTime(text, column) {
  const { date, time, offset = "Z" } = parseDateFields(text, column);
  // In the time zone "own", each value is local to the offset that it was written with.
  if (column.timezone === "own") return new Date(`${date}T${time}Z`);
  const milliseconds = Date.parse(`${date}T${time}${offset}`);
  const offsetSeconds = column.fixedOffset ?? getUtcOffset(column.timezone, milliseconds);
  return new Date(milliseconds + 1000 * offsetSeconds);
}

function addDateParts(row) {
  for (const [columnIndex, { datePart, sourceIndex }] of Object.entries(columns)) {
    if (!datePart) continue;
    if (Number.isNaN(row[sourceIndex])) {
      row[columnIndex] = NaN;
      continue;
    }
    const { column, control } = formFields.find((field) => field.columnIndex === sourceIndex);
    row[columnIndex] = DATE_PART_GETTERS[datePart](parseLocalTime(control.value.trim(), column));
  }
}

// Returns the text for the parsed `value` of a column or of a date part.
function formatInputValue(columnIndex, value) {
  const column = columns[columnIndex];
  if (Number.isNaN(value)) return "missing";
  if (!hasTextInput(column)) return column.categories[value] ?? "any other category";
  if (column.datePart) return new Date(1000 * value).toISOString().slice(11, 19);
  return formFields.find((field) => field.columnIndex === columnIndex).control.value.trim();
}

let nodesExpandedByForm = [];

// Selects `leaf` and highlights the fields that it uses. If `leaf` is null, selects the root.
function highlightPath(leaf) {
  const usedColumns = leaf === null ? new Set() : getUsedInputColumns(leaf);
  for (const field of formFields) {
    field.label.classList.toggle("highlighted", usedColumns.has(field.columnIndex));
  }
  // Each keystroke can select another path, so collapse the nodes that the previous one expanded.
  for (const node of nodesExpandedByForm) diagram.expandedNodes.delete(node);
  nodesExpandedByForm = getAncestors(leaf ?? 0).filter((node) => !isExpanded(node));
  selectNode(leaf ?? 0, { canScrollPage: false });
}

function renderFormOutput(content, { leaf = null, value = "", calculation = null } = {}) {
  const output = getElement("prediction");
  output.dataset.leaf = leaf ?? "";
  output.dataset.value = value;
  setChildren(output, content);
  if (linear) renderCalculation(calculation);
  highlightPath(leaf);
}

function createMissingValuesNote(leaf, row) {
  const usedColumns = getUsedInputColumns(leaf);
  const missingNames = formFields
    .filter(({ columnIndex }) => usedColumns.has(columnIndex) && Number.isNaN(row[columnIndex]))
    .map((field) => field.column.name);
  if (!missingNames.length) return null;
  return createNote(`Treated as missing: ${missingNames.join(", ")}.`);
}

function updatePrediction() {
  const row = readFormRow();
  const invalidField = formFields.find((field) => row[field.columnIndex] === undefined);
  if (invalidField) {
    const { column } = invalidField;
    renderFormOutput(`${column.name} must be ${describeExpectedInput(column)}.`);
    return;
  }
  addDateParts(row);
  const leaf = findLeaf(row);
  const prediction = predictAtLeaf(leaf, row);
  const rowCount = formatCount(nodes.rowCount[leaf], "row", "rows");
  const content = [
    `${names.target} = `,
    createHtml("strong", {}, prediction.text),
    leaf > 0 && [" from ", createNodeLink(leaf, `leaf ${leaf}`)],
    ` (${rowCount}, ${errorMetric.name} ${errorMetric.texts[leaf]})`,
    createMissingValuesNote(leaf, row),
  ];
  const calculation = linear && { steps: listEffectSteps(leaf, row), prediction };
  renderFormOutput(content, { leaf, value: prediction.value, calculation });
}

function clearForm() {
  for (const { control } of formFields) {
    control.value = "";
    control.setAttribute("aria-invalid", false);
  }
  const result = linear ? "what each input does" : "its path in the tree";
  renderFormOutput(`Enter a row's values to see its prediction and ${result}.`);
}

function initForm() {
  getElement("form-card").hidden = !formFields.length;
  const labels = formFields.map((field) => field.label);
  setChildren(getElement("fields"), labels);
  getElement("fields").oninput = ({ target }) => preserveScreenPosition(target, updatePrediction);
  getElement("clear").onclick = ({ target }) => preserveScreenPosition(target, clearForm);
  clearForm();
}
