"""The server's page in a real browser."""

import os
import shutil
from importlib.util import find_spec

import pytest
from serving import serving, spam_model
from support import textbook

import tallybayes as tb

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CI") or (find_spec("playwright") and shutil.which("chromium"))),
    reason="needs playwright, and chromium on PATH",
)

FLAGS = (
    "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
)
TEXT = "<script>document.title='run'</script><img class=own src=x onerror=\"document.title='run'\"> 😀 cheap"
LABELS = ['"><i class=own>好', "</b><u class=own>" + "long" * 40]
COLUMN = "<s class=own>size"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


def test_a_row_is_answered_explained_and_corrected_with_its_markup_shown_as_text(page, tmp_path):
    from playwright.sync_api import expect

    X = {"text": [TEXT, "team meeting"], COLUMN: ["small", "large"]}
    textbook({COLUMN: tb.Categorical()}).fit(X, LABELS).save(path := tmp_path / "m.tally")
    with serving(path, "--learn", token=None) as server:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"{server.url}/#token={server.token}")
        page.get_by_label("text", exact=True).fill(TEXT)
        page.get_by_label(COLUMN).fill("large")
        answers = page.locator("#answers bdi")
        expect(answers).to_have_text(LABELS)
        expect(page.locator("#why .tb-text")).to_contain_text(TEXT)
        assert page.locator("#why .tb-text span[style*=background]").count() > 3
        for width in 1280, 340:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width

        answers.nth(1).click()
        expect(page.locator("#taught")).to_contain_text(f"Learned it as “{LABELS[1]}”")
        expect(answers).to_have_text(LABELS[::-1])
        assert tb.load(path).summary().rows == 3
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#taught")).to_contain_text("Forgot")
        expect(answers).to_have_text(LABELS)

        page.get_by_label("Another class").fill("<q class=own>new")
        page.get_by_role("button", name="Teach").click()
        expect(answers).to_have_count(3)
        assert page.locator(".own").count() == 0 and page.title() == "tallybayes"
        assert server.token not in page.url and all(url.startswith(server.url) for url in requested)


def test_the_page_asks_for_the_token_and_offers_no_lessons_without_learn(page, tmp_path):
    from playwright.sync_api import expect

    with serving(spam_model(tmp_path)) as server:
        page.goto(server.url)
        page.get_by_label("token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#problem")).to_contain_text("not the server's token")
        page.get_by_label("token").fill(server.token)
        page.keyboard.press("Enter")
        page.get_by_label("text", exact=True).fill("cheap")
        expect(page.locator("#answers li")).to_have_text(["spam82.4%", "ham17.6%"])
        assert page.get_by_role("button").count() == 0


def test_a_page_of_another_origin_cannot_call_a_server_without_a_token(page, tmp_path):
    with serving(spam_model(tmp_path), token=None) as server:
        # To a browser, the same server under another name is another site.
        page.goto(f"http://localhost:{server.port}/health")
        send = (
            "url => fetch(url, {method: 'POST', mode: 'no-cors', body: '{\"rows\": [\"a\"]}'}).then(() => 0)"
        )
        page.evaluate(send, f"{server.url}/predict")
        assert server.metric('tallybayes_request_seconds_count{route="/predict",status="403"}') == 1
        assert server.metric("tallybayes_answers_total") == 0
