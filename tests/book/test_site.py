"""Drive the built site in a browser, served on loopback."""

import json
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urldefrag

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import StandardScaler

import atomvec as av
from atomvec import paper
from atomvec.vectors.registry import CITATIONS

pytestmark = pytest.mark.site
ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    path.relative_to(ROOT).with_suffix(".html").as_posix()
    for pattern in ("book/*.md", "book/reference/*.md")
    for path in sorted(ROOT.glob(pattern))
]
CHAPTER_PAGES = [page for page in PAGES if "reference/" not in page]


@pytest.fixture(scope="module")
def site_url():
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT / "_build/html")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    assert executable, "Install chromium."
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=executable, args=flags)


@pytest.fixture
def mobile_page(browser, site_url):
    """A page of a phone's width. A failed or off-site request or a script error fails the test."""
    page, bad_urls = browser.new_page(base_url=site_url, viewport={"width": 375, "height": 700}), []
    page.route(lambda url: not url.startswith(site_url), lambda route: route.abort())
    page.on(
        "request", lambda request: request.url.startswith(site_url) or bad_urls.append(request.url)
    )
    page.on("response", lambda response: response.status < 400 or bad_urls.append(response.url))
    script_errors = []
    page.on("pageerror", lambda error: script_errors.append(error))
    yield page
    page.close()
    assert not bad_urls
    assert not script_errors


@pytest.mark.parametrize("path", PAGES)
def test_page_loads_completely_and_fits_viewport(mobile_page, site_url, path):
    mobile_page.goto(path)
    expect(mobile_page.locator("article .math:not(:has(mjx-container))")).to_have_count(0)
    expect(mobile_page.locator("mjx-merror")).to_have_count(0)
    assert mobile_page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert mobile_page.evaluate("document.documentElement.scrollWidth") <= 375
    links = mobile_page.evaluate("[...document.links].map((link) => link.href)")
    for link in {urldefrag(link).url for link in links if link.startswith(site_url)}:
        assert mobile_page.request.head(link).ok, link


@pytest.fixture
def desktop_page(mobile_page):
    mobile_page.set_viewport_size({"width": 1280, "height": 800})
    return mobile_page


@pytest.mark.parametrize("path", CHAPTER_PAGES)
def test_chapter_shows_complete_results(desktop_page, path):
    def list_texts(selector, condition="true"):
        script = f"(all) => all.filter((node) => {condition}).map((node) => node.textContent)"
        return desktop_page.locator(selector).evaluate_all(script)

    desktop_page.goto(path)
    desktop_page.locator("details").evaluate_all("(all) => all.forEach((d) => { d.open = true; })")
    # A caption has only the paper's own figure number.
    assert list_texts(".caption-number") == []
    assert list_texts("figure:not(:has(img))") == []
    assert list_texts(".cell:not(:has(img))", "!node.textContent.trim()") == []
    assert not re.search(r"\bnan\b", " ".join(list_texts("article :is(p, td)")))
    # No table is clipped.
    assert list_texts(".cell_output .text_html", "node.scrollWidth > node.clientWidth + 1") == []
    # Every solution answers in words.
    assert list_texts(".tag_solution:not(:has(.cell_output p))") == []


def test_subsections_are_no_bolder_than_sections_and_in_the_contents(desktop_page):
    desktop_page.goto("book/what-reproduces.html")
    section, subsection = (
        desktop_page.locator(f"article {tag}").first.evaluate(
            "(h) => getComputedStyle(h).fontWeight"
        )
        for tag in ("h2", "h3")
    )
    assert int(subsection) <= int(section)
    contents = desktop_page.locator("#pst-secondary-sidebar")
    expect(contents.get_by_role("link", name="Elpasolites")).to_be_visible()


def test_each_claim_links_to_its_rule_and_measurement(desktop_page):
    desktop_page.goto("book/what-reproduces.html")
    claims = desktop_page.locator("#the-claims tbody tr")
    rows = claims.evaluate_all("""(rows) => rows.map((row) => {
        const link = row.querySelector("a");
        return [link.href, link.textContent, row.cells[1].textContent];
    })""")
    assert len(rows) > 20
    for url, claim, finding in rows:
        desktop_page.goto(url)
        table = desktop_page.locator(f"#{urldefrag(url).fragment} table", has_text="Conditions")
        expect(table.locator("tr", has_text=claim).filter(has_text=finding)).to_have_count(1)


def test_untested_claim_shows_the_recorded_verdict(desktop_page):
    desktop_page.goto("book/what-reproduces.html")
    claims = desktop_page.locator("#the-claims tr", has_text="0.15").first
    verdict = paper.load_results("elpasolites")["verdict_error"]
    results = json.loads((ROOT / "_build/results/elpasolites.json").read_text(encoding="utf-8"))
    is_untested = results["verdict_error"] == paper.NOT_TESTED
    text = claims.locator("td").nth(1).inner_text()
    assert verdict in text
    assert ("recorded" in text.lower()) == is_untested


def test_front_page_names_the_method(desktop_page):
    desktop_page.goto("book/index.html")
    expect(desktop_page.locator("article p", has_text="Zhou et al.")).to_contain_text("Atom2Vec")


def test_installation_has_no_placeholder(desktop_page):
    desktop_page.goto("book/reference/installation.html")
    expect(desktop_page.locator("article")).not_to_contain_text(re.compile("_URL|clone command"))


def test_math_is_typeset(mobile_page):
    mobile_page.goto("book/model-free.html")
    expect(mobile_page.locator("div.math mjx-container").first).to_be_visible()


def test_search_finds_a_chapter(mobile_page):
    mobile_page.goto("search.html?q=18-electron")
    expect(mobile_page.locator("#search-results a[href*='half-heuslers']").first).to_be_visible()


def test_navigation_menu_opens(mobile_page):
    mobile_page.goto("book/index.html")
    mobile_page.locator("button.primary-toggle:visible").click()
    mobile_page.locator(".bd-docs-nav").get_by_role("link", name="Explore").click()
    expect(mobile_page.locator("article h1")).to_contain_text("Explore")


def test_contents_drawer_closes_on_the_chosen_section(mobile_page):
    mobile_page.goto("book/model-free.html")
    mobile_page.locator("button.secondary-toggle:visible").click()
    drawer = mobile_page.locator("#pst-secondary-sidebar-modal")
    drawer.get_by_role("link", name="Caveats").click()
    expect(drawer).to_be_hidden()
    expect(mobile_page.get_by_role("heading", name="Caveats")).to_be_in_viewport()


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_tap_enlarges_a_figure(mobile_page, theme):
    mobile_page.set_viewport_size({"width": 375, "height": 400})  # the figure is under the button
    mobile_page.emulate_media(color_scheme=theme)
    mobile_page.goto("book/index.html")
    expect(mobile_page.locator("html")).to_have_attribute("data-theme", theme)
    expect(mobile_page.get_by_text("tap to enlarge")).to_be_visible()
    mobile_page.locator("article figure img").click()
    image = mobile_page.get_by_role("dialog", name="Enlarged figure").locator("img")
    assert image.bounding_box()["width"] > 2 * 375
    mobile_page.get_by_role("button", name="Close", exact=True).click()
    expect(image).to_have_count(0)


def test_solution_is_folded(mobile_page):
    mobile_page.goto("book/explore.html")
    solution = mobile_page.locator(".tag_solution").first
    expect(solution.locator(".cell_output")).to_be_hidden()
    solution.get_by_text("Show solution").click()
    expect(solution.locator(".cell_output")).to_be_visible()


@pytest.mark.parametrize("name", sorted(set(CITATIONS) - {"one-hot", "random"}))
def test_explorer_matches_vector_file_for_every_element(mobile_page, name):
    mobile_page.goto("book/explore.html")
    mobile_page.get_by_label("Vector set").select_option(name)
    views = mobile_page.evaluate("""() => {
        const buttons = [...document.querySelectorAll(".explorer button:enabled")];
        return Object.fromEntries(buttons.map((button) => {
            button.click();
            const labels = buttons.map((other) => other.ariaLabel);
            const summary = document.querySelector(".explorer p").innerText;
            return [button.dataset.symbol, [summary, labels]];
        }));
    }""")
    table = pd.read_csv(ROOT / f"data/vectors/{name}.csv", index_col=0)
    values = StandardScaler().fit_transform(table) if name == "magpie" else table
    cosines = pd.DataFrame(cosine_similarity(values), table.index, table.index)
    assert set(views) == set(table.index) & set(paper.ELEMENTS[:103])
    for symbol, (summary, labels) in views.items():
        nearest = cosines[symbol].drop(symbol).nlargest(5)
        expected = ", ".join(f"{other} {cosine:z.2f}" for other, cosine in nearest.items())
        assert summary == f"Most like {symbol}: {expected}"
        assert labels == [f"{other} {cosines.at[other, symbol]:z.2f}" for other in views]


def test_explorer_keeps_arrow_key_selection_in_url(mobile_page):
    mobile_page.goto("book/explore.html?vectors=skipatom&element=Be")
    mobile_page.locator("[data-symbol=Be][aria-pressed=true]").focus()
    mobile_page.keyboard.press("ArrowRight")  # across the gap, to B
    mobile_page.keyboard.press("ArrowDown")
    expect(mobile_page).to_have_url(re.compile(r"explore.html\?vectors=skipatom&element=Al$"))
    mobile_page.reload()
    expect(mobile_page.get_by_label("Vector set")).to_have_value("skipatom")
    expect(mobile_page.locator(".explorer p")).to_contain_text("Most like Al:")


def test_explorer_names_an_element_without_a_vector(mobile_page):
    mobile_page.goto("book/explore.html?vectors=unknown&element=Lr")
    expect(mobile_page.locator(".explorer p")).to_have_text("Lr has no vector in atom2vec.")


def test_explorer_legend_uses_the_cell_colors(mobile_page):
    mobile_page.goto("book/explore.html")
    tick = mobile_page.locator(".explorer .ticks").get_by_text("1", exact=True)
    expected = tick.evaluate("(tick) => getComputedStyle(tick).borderTopColor")
    expect(mobile_page.locator("[data-symbol=Fe]")).to_have_css("background-color", expected)


def test_vector_file_downloads(mobile_page):
    mobile_page.goto("book/explore.html")
    with mobile_page.expect_download() as download:
        mobile_page.get_by_role("link", name="atom2vec.csv").click()
    assert av.load_vectors(download.value.path()).to_frame().equals(av.load_vectors().to_frame())
