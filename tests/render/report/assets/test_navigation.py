"""After any action, in Chromium and Firefox, the selected node is on screen and legible."""

import numpy as np
import pandas as pd
import pytest
from browsers import open_chromium_tab, open_firefox_tab
from report_helpers import fit_sales_tree

from vartree import RegressionTree

pytestmark = pytest.mark.slow

LIST_FAILED_CHECKS_SCRIPT = """(() => {
  const item = document.querySelector('.node[aria-selected="true"]');
  const isVisible = (element) => {
    const { left, right, top, bottom } = element.getBoundingClientRect();
    const [x, y] = [(left + right) / 2, (top + bottom) / 2];
    const container = element.closest(".node") ?? element;
    return [[left + 8, y], [right - 8, y], [x, top + 3], [x, bottom - 3]]
      .every((point) => container.contains(document.elementFromPoint(...point)));
  };
  const getFontSize = (element) => parseFloat(getComputedStyle(element).fontSize);
  const value = item.querySelector(".node-value");
  const condition = item.querySelector(".condition");
  const panelTitle = document.querySelector("#panel h2").textContent;
  const focusedElement = document.activeElement;
  const checks = {
    "value is visible": isVisible(value) && value.scrollWidth <= value.clientWidth,
    "condition is visible":
      isVisible(condition) && condition.scrollHeight <= condition.clientHeight + 2,
    "font is large enough": Math.min(getFontSize(value), getFontSize(condition)) >= 12,
    "first child is visible": item.ariaExpanded !== "true" || isVisible(item.nextElementSibling),
    "path is highlighted": item.dataset.node === "0" || item.querySelector(".edge.highlighted"),
    "panel shows the node": panelTitle.endsWith(" " + item.dataset.node),
    "focus is visible": focusedElement !== document.body && isVisible(focusedElement),
    "page fits the window": document.documentElement.scrollWidth <= innerWidth,
    "few items are rendered": document.querySelectorAll(".node").length < 150,
  };
  return Object.keys(checks).filter((name) => !checks[name]);
})()"""

SELECTED_ITEM = '.node[aria-selected="true"]'
LAST_BRANCH_LINK = "#panel tbody tr:last-child button"
KEYS = {"ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight", "Home", "End", "Enter", "+"}
# Each action is one of KEYS to press, or a selector to click. Each group is a short scenario.
ACTION_GROUPS = [
    ["#fit-to-viewport", "#collapse", "#zoom-in", "#leaves tbody tr:nth-child(50) button"],
    ["#zoom-in", "#zoom-in", "#fit-to-viewport", "#zoom-out", "#zoom-out"],
    ["#expand"] * 9,
    [SELECTED_ITEM, "End", "ArrowLeft", "ArrowLeft", "ArrowRight", "ArrowUp", "+", "Home"],
    ["ArrowDown", f"{SELECTED_ITEM} .toggle", "Enter", "End", "Home"],
    [LAST_BRANCH_LINK, LAST_BRANCH_LINK, "#collapse"],
]


@pytest.fixture(scope="module")
def report_url(tmp_path_factory):
    """The report of a tree with 6,999 nodes."""
    rng = np.random.default_rng(0)
    names = [f"area {index}" for index in range(12)]
    X = pd.DataFrame(rng.integers(0, 9000, (3500, 12)), columns=names)
    y = 200_000 + X.iloc[:, 0] * X.iloc[:, 1] / 100 + rng.normal(size=3500) * 9000
    path = tmp_path_factory.mktemp("report") / "report.html"
    RegressionTree(prune=None).fit(X, y).report(path, X, y)
    return path.as_uri()


# Firefox's minimum window width is more than a phone's.
@pytest.fixture(
    scope="module",
    params=[("chromium", 1280), ("chromium", 390), ("firefox", 1280), ("firefox", 500)],
    ids=str,
)
def tab(request, tmp_path_factory):
    browser_name, width = request.param
    if browser_name == "chromium":
        context = open_chromium_tab(width, 800)
    else:
        context = open_firefox_tab(width, 800, tmp_path_factory.mktemp("firefox"))
    with context as browser_tab:
        yield browser_tab


def get_element_top(tab, selector):
    return tab.evaluate_script(f"document.querySelector('{selector}').getBoundingClientRect().top")


def list_failed_checks(tab):
    return tab.evaluate_script(LIST_FAILED_CHECKS_SCRIPT)


def perform_and_check_actions(tab, actions):
    for index, action in enumerate(actions):
        if action in KEYS:
            tab.press_key(action)
        else:
            tab.click_element(action)
        assert list_failed_checks(tab) == [], actions[: index + 1]


def test_selected_node_is_legible_after_every_action(tab, report_url):
    tab.open_url(report_url)
    perform_and_check_actions(tab, ["#expand"] * 10)
    assert tab.evaluate_script("document.querySelector('#diagram').offsetHeight") > 6999 * 30
    for actions in ACTION_GROUPS:
        perform_and_check_actions(tab, actions)


def test_links_work_from_the_keyboard_and_showing_more_leaves_moves_the_focus(tab, report_url):
    tab.open_url(report_url)
    tab.evaluate_script(f"document.querySelector('{LAST_BRANCH_LINK}').focus()")
    perform_and_check_actions(tab, ["Enter"])
    assert tab.evaluate_script("document.activeElement.dataset.node") == "2"
    tab.click_element("#more-leaves")
    assert tab.evaluate_script("document.activeElement.closest('tr').sectionRowIndex") == 60
    assert 0 <= get_element_top(tab, ":focus") < tab.evaluate_script("innerHeight")


def test_typing_keeps_the_field_in_position_and_the_prediction_in_view(tab, report_url):
    tab.open_url(report_url)
    for field in ("#fields label:last-child input", "#fields label:first-child input"):
        tab.click_element(field)
        initial_top = get_element_top(tab, field)
        for key in "8,990":
            tab.press_key(key)
            assert get_element_top(tab, field) == pytest.approx(initial_top, abs=1)
            assert 0 <= get_element_top(tab, "#prediction") < initial_top - 40
        assert tab.evaluate_script("document.querySelector('#prediction').dataset.leaf")
    is_tree_beside_form = tab.evaluate_script("innerWidth") > 1000
    if is_tree_beside_form:
        assert list_failed_checks(tab) == []
    perform_and_check_actions(tab, ["#prediction button"])


def test_controls_meet_the_minimum_touch_target_size(tab, report_url):
    tab.open_url(report_url)
    min_size = tab.evaluate_script(
        "Math.min(...[...document.querySelectorAll('button, .toggle, .node, input, select, a')]"
        ".filter((control) => control.offsetWidth)"
        ".flatMap((control) => [control.offsetWidth, control.offsetHeight]))"
    )
    assert min_size >= (44 if tab.evaluate_script("innerWidth") < 640 else 24)


def test_effect_links_to_its_field_and_marks_the_typed_value(tab, tmp_path):
    tree, X = fit_sales_tree("log")
    tree.report(tmp_path / "report.html")
    tab.open_url((tmp_path / "report.html").as_uri())
    card = f"#effect-{X.columns.get_loc('hour')}"
    tab.click_element(f"{card} h3 a")
    tab.press_key("8")
    caption = tab.evaluate_script(f"document.querySelector('{card} .row-caption').textContent")
    assert caption.startswith("Your row: 8 gives × 1.")
    assert tab.evaluate_script(f"document.querySelectorAll('{card} .selected-point').length") == 1
    assert 0 <= get_element_top(tab, "#prediction") < get_element_top(tab, ":focus") - 40
    assert tab.evaluate_script("document.documentElement.scrollWidth <= innerWidth")
