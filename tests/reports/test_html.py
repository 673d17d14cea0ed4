"""The page, in a real browser."""

from pathlib import Path

import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright
from support.cli import idsctl
from support.requirements import program
from support.toy_data import toy_table
from support.votes import cast

from idsctl.findings import Finding

OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]


@pytest.fixture(scope="module")
def opened():
    """Report on artifacts and open the page, which must ask for nothing and raise no error."""

    def open_page(*arguments):
        idsctl("report", *arguments, "-o", "page.html")
        page, address, faults = browser.new_page(), Path("page.html").absolute().as_uri(), []
        page.on(
            "request", lambda it: it.url.startswith((address, "data:")) or faults.append(it.url)
        )
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda it: faults.append(it))
        page.goto(address)
        assert not faults
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        yield open_page
        browser.close()


def classes(page):
    return page.locator(".incidents tbody:visible strong").all_inner_texts()


def test_incidents_can_be_sorted_and_filtered(opened, site):
    page = opened(site / "tuesday.detections.parquet")
    assert page.locator("h2").inner_text().startswith("4 incidents")
    assert classes(page) == ["flood", "scan", "password guessing", "beaconing"]
    assert "192.168.1.10" in page.locator(".hosts tbody").first.inner_text()

    page.get_by_role("button", name="Packets").click()
    assert classes(page) == ["password guessing", "flood", "scan", "beaconing"]
    page.get_by_role("button", name="Class").click()
    page.get_by_role("button", name="Class").click()
    assert classes(page) == ["scan", "password guessing", "flood", "beaconing"]

    page.get_by_role("searchbox").fill("TCP/23 guess")
    assert classes(page) == ["password guessing"]
    page.locator("summary:visible").click()
    assert "tcp.port == 23" in page.locator("code:visible").inner_text()


def test_every_kind_of_artifact_has_its_charts(opened, toy):
    names = "flows.parquet features.parquet subnets.parquet model.joblib verdicts.parquet"
    page = opened(*(toy / name for name in names.split()))
    against_labels = ["ROC curve", "Precision and recall", "Confusion matrix"]
    assert page.locator("figcaption").all_inner_texts() == [
        "Class balance",
        "Convergence of the search",
        "Subnets, coloured by controller",
        *against_labels,
        "Learning curves: trees",
        *against_labels,
    ]
    assert "c3 alone" in page.locator("section").last.inner_text()


def test_text_from_an_input_stays_text(opened):
    text = "</td><script>alert(1)</script><img src=x onerror=alert(2)>$\\x$\x1b"
    fields = dict.fromkeys(["predicted", "reasons", "label", "src_ip"], text)
    toy_table().replace({"label": {"flood": text}}).to_csv("t.csv", index=False)
    idsctl("prepare", "t.csv")
    page = opened(cast("<b>", [fields, {"label": "benign"}], "<i>.parquet"), "t.flows.parquet")
    assert page.locator("script").count() == 1
    assert page.locator("b, i, img:not(figure img)").count() == 0
    assert text.replace("\x1b", "\\x1b") in classes(page)


@pytest.mark.slow
def test_a_page_stays_small_however_much_there_is(opened):
    long = "<" * 500
    rows = [
        {"start": 2000 * n, "predicted": f"{n % 200}{long}", "reasons": long, "src_ip": long}
        for n in range(3000)
    ]
    Path("site.csv").write_text("cidr,controller\ndefault,edge\n10.0.0.0/8,core\n")
    idsctl("partition", "site.csv")
    page = opened(cast("a", rows), "subnets.parquet")
    assert "first 1,000 of 3,000" in page.locator(".tools").inner_text()
    assert Path("page.html").stat().st_size < 5e6


def test_nothing_found_and_nothing_seen_look_different(opened):
    assert "No attacks in 1 flow" in opened(cast("a", [{"score": 0}])).inner_text("h2")
    assert "No traffic was seen" in opened(cast("a", [])).inner_text("h2")


@pytest.mark.slow
def test_votes_are_shown_only_where_several_controllers_voted(opened):
    finding = Finding("beaconing", "It called every 60 s.", "10.0.0.7")
    one, other = cast("a", [{}], findings=[finding]), cast("b", [{}])
    assert "Votes" not in opened(one).inner_text("thead")
    page = opened(one, other)
    assert "2 of 2" in page.inner_text(".incidents")
    assert "It called every 60 s." in page.locator("summary").all_inner_texts()


def test_an_incident_shows_its_metadata_as_text(opened):
    page = opened(cast("a", [{"<b>": "<i>plc-1"}], metadata={"<b>": pa.string()}))
    page.get_by_role("searchbox").fill("plc-1")
    page.locator("summary:visible").click()
    assert "<b>: <i>plc-1" in page.inner_text("details")
    assert page.locator("b, i").count() == 0
