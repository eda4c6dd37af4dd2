"""The report and the notebook views in a real browser."""

import numpy as np
import pytest
from browsers import launched_chromium
from rare_rows import churn

import tallybayes as tb
from tallybayes.analysis.report import write_report
from tallybayes.model import engine_of

TEXT = "<script>document.title='run'</script><img class=own src=x.png> &amp; {{ 7 * 7 }} $x^2$"
LABELS = ['"><i class=own>好😀', "</td><u class=own>$\\frac$", "\ud800" + "long" * 40]
NUMBER, CATEGORY = "<s class=own>n</s>", "<!-- 名前"
TITLE = "</title><em class=own>title"


@pytest.fixture(scope="module")
def browser():
    with launched_chromium() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 360, "height": 800}, offline=True) as context:
        yield context.new_page()


def marked_up():
    codes = np.arange(60) % 3
    X = {
        "text": [f"{TEXT} word{code} {'x' * 200}" for code in codes],
        NUMBER: np.random.default_rng(0).normal(codes),
        CATEGORY: [f"<q class=own>{code}" for code in codes],
    }
    y = [LABELS[code] for code in codes]
    return tb.NaiveBayes(tune=False).fit(X, y), X, [*y[1:5], *y[4:]]


def many_classes():
    X, y = [f"w{n}" for n in range(77)], [f"a_rather_long_name_of_class_{n}" for n in range(77)]
    return tb.NaiveBayes(tune=False).fit(X, y), X, [*y[1:5], *y[4:]]


def images():
    X, y = np.random.default_rng(0).random((30, 6, 8)), LABELS * 10
    return tb.NaiveBayes(tune=False).fit(X, y), X, [*y[1:5], *y[4:]]


def rare_class():
    X, y = churn(1500)
    X, y = (
        {NUMBER: X["calls"], CATEGORY: [TEXT + plan for plan in X["plan"]]},
        np.where(y == "left", *LABELS[:2]),
    )
    return tb.NaiveBayes({CATEGORY: tb.Categorical()}).fit(X, y), X, y


def show(page, folder, model, X, y):
    with engine_of(model).answering() as predictor:
        write_report(
            predictor,
            [engine_of(model).trained().labelled(X, y)],
            path := folder / "report.html",
            title=TITLE,
        )
    page.goto(path.as_uri())


def test_markup_stays_text(page, tmp_path):
    show(page, tmp_path, *marked_up())
    assert page.locator(".own, script").count() == 0
    assert page.title() == page.inner_text("h1") == TITLE
    assert page.locator("#mistakes .tb-text").first.inner_text().startswith(TEXT)
    assert set(LABELS[:2]) < set(page.locator(".matrix [scope=row]").all_inner_texts())
    assert set(LABELS[:2]) < set(page.locator(".spread .up bdi").all_inner_texts())
    assert set(page.locator(".spread h3").all_inner_texts()) == {NUMBER, CATEGORY}


@pytest.mark.parametrize("case", [marked_up, many_classes, images, rare_class])
def test_the_page_is_self_contained_and_fits_any_screen(case, page, tmp_path):
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))  # What the policy blocks is logged.
    show(page, tmp_path, *case())
    assert requests == [page.url] and not complaints and page.locator(".own, script").count() == 0
    assert page.evaluate("document.images.length >= 2 && [...document.images].every(i => i.naturalWidth)")
    for width in 360, 760, 1280:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#confusion .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_notebook_views_keep_markup_as_text_in_the_themes_colour(page):
    model, X, y = marked_up()
    explanations = model.explain(X)
    for shown in model, model.summary(), explanations, explanations[0], tb.evaluate(model, X, y):
        page.set_content(f"<body style='color:rgb(1, 2, 3)'>{shown._repr_html_()}")
        assert page.locator(".own, script").count() == 0
        assert LABELS[0] in page.inner_text(".tb")
        colours = page.locator(".tb *").evaluate_all("all => all.map(one => getComputedStyle(one).color)")
        assert set(colours) == {"rgb(1, 2, 3)"}


def test_ten_classes_fit_a_phone(page, tmp_path):
    X, y = [f"w{n}" for n in range(10)] * 100, [f"long_class_name_{n}" for n in range(10)] * 100
    show(page, tmp_path, tb.NaiveBayes(tune=False).fit(X, y), X, y)
    assert page.locator("#confusion .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
