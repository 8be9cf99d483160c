"""Fixtures that open a report in Chromium."""

import pytest
from browsers import launch_chromium
from report_helpers import render_report_with_data
from strategies import make_case


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def open_page(browser, tmp_path):
    """A function that loads HTML. A request, console message or script error fails the test."""
    # This zone is far from UTC, so a date that is parsed as local time takes a wrong branch.
    page = browser.new_page(timezone_id="Pacific/Auckland", viewport={"width": 1400, "height": 900})
    path = tmp_path / "report.html"
    unexpected_events = []

    def record_request(request):
        if request.url != path.as_uri():
            unexpected_events.append(request.url)

    def load_html(html, width=None):
        if width is not None:
            page.set_viewport_size({"width": width, "height": 800})
        path.write_text(html, "utf-8")
        page.goto(path.as_uri())
        return page

    page.on("console", lambda message: unexpected_events.append(message.text))
    page.on("pageerror", lambda error: unexpected_events.append(error.stack))
    page.on("request", record_request)
    yield load_html
    page.close()
    assert unexpected_events == []


@pytest.fixture(scope="session")
def report_html():
    """The report of a 40-leaf tree on a number, a date, a category and a boolean."""
    case = make_case(3, 600, ["real", "date", "6 categories", "boolean"], missing_fraction=0.1)
    model = case.fit(max_leaf_nodes=40, min_samples_leaf=8).model_
    return render_report_with_data(model, case.X, case.y)
