"""The page of `serve` in a real browser."""

import numpy as np
import pytest
from browsing import COLUMN, LABELS, TEXT, assert_fits_and_runs_no_markup, expect, site, tls_proxy
from serving import serving, spam_model
from support import people, textbook, topics

import tallybayes as tb

CARDS = ["my card is gone", "card was stolen", "refund me please", "where is my refund"]
INTENTS = ["lost_or_stolen_card", "lost_or_stolen_card", "refund", "refund"]


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with serving(spam_model(tmp_path_factory.mktemp("page")), "--learn", token=None) as server:
        yield server


@pytest.fixture
def show(page, shared_server):
    """Serves a model, and opens the page."""

    def show(model, url=f"{shared_server.url}/"):
        shared_server.switch_to(model)
        page.goto(f"{url}#token={shared_server.token}")
        expect(page.locator("#row :focus")).to_be_visible()
        return shared_server

    return show


def sizes(server):
    summary = tb.load(server.model).summary()
    return dict(zip(summary.classes, summary.class_rows, strict=True))


def press(page, name):
    """By keyboard, once it can be."""
    expect(button := page.get_by_role("button", name=name).first).to_be_enabled()
    button.press("Enter")


@pytest.mark.parametrize("page", [360, 1280], indirect=True)
def test_a_row_is_answered_explained_and_corrected_with_its_markup_shown_as_text(page, show):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    X = {"text": [TEXT, "team meeting"], COLUMN: ["small", "large"]}
    server = show(textbook({COLUMN: tb.Categorical()}).fit(X, LABELS))
    page.keyboard.insert_text(TEXT)
    page.keyboard.press("Tab")
    page.keyboard.type("large")
    answers = page.locator("#answers button:enabled bdi")
    expect(answers).to_have_text(LABELS)
    expect(page.locator("#why .tb-text")).to_contain_text(TEXT)
    assert page.locator("#why .tb-text span[style*=background]").count() > 3
    press(page, LABELS[1])
    expect(page.locator("#lessons")).to_contain_text(f"Is “{LABELS[1]}”")
    expect(answers).to_have_text(LABELS[::-1])
    assert_fits_and_runs_no_markup(page)
    press(page, "Undo")
    expect(answers).to_have_text(LABELS)
    assert server.token not in page.url and all(url.startswith(server.url) for url in requested)


def test_each_lesson_keeps_its_undo_and_a_second_click_corrects_the_first(page, show):
    server = show(tb.NaiveBayes().fit(CARDS, INTENTS))
    lessons, text = page.locator("#lessons li"), page.get_by_label("text", exact=True)
    text.fill("I want my money back")
    press(page, "lost_or_stolen_card")
    expect(lessons).to_contain_text(["lost_or_stolen_card"])
    press(page, "refund")
    expect(lessons).to_have_text(["I want my money backIs “refund”.Undo"])
    assert sizes(server) == {"lost_or_stolen_card": 2, "refund": 3}

    text.fill(CARDS[0])
    press(page, "refund")
    expect(lessons).to_have_count(2)
    assert sizes(server) == {"lost_or_stolen_card": 1, "refund": 4}
    page.reload()
    expect(text).to_have_value(CARDS[0])
    lessons.nth(1).get_by_role("button").click()
    expect(lessons).to_contain_text(["and was “lost_or_stolen_card”"])
    expect(lessons).to_have_count(1)
    assert sizes(server) == {"lost_or_stolen_card": 1, "refund": 3}
    press(page, "Undo")
    expect(lessons).to_have_count(0)
    assert sizes(server) == {"lost_or_stolen_card": 2, "refund": 2}


@pytest.mark.parametrize("history", ["new", "learned", "learned twice", "confirmed", "corrected"])
def test_after_undo_the_row_and_its_near_copies_are_answered_as_before(page, show, history):
    (texts, labels), (new, *_) = topics(300), topics(1, seed=1)[0]
    text = new if history == "new" else texts[0]
    model, asked = tb.NaiveBayes().fit(texts, labels), [text, f"{text} please", *texts[1:4]]
    runner_up = model.predict_top([text], 2)[0][0, 1]
    if history == "learned twice":
        model.partial_fit([text], labels[:1])
    elif history in ("confirmed", "corrected"):
        model.correct([text], labels[:1] if history == "confirmed" else [runner_up])
    server = show(model)
    before, least_likely = tb.load(server.model).predict_proba(asked), model.predict_top([text], 3)[0][0, 2]
    page.keyboard.insert_text(text)
    press(page, least_likely)
    expect(page.locator("#lessons li")).to_have_count(1)
    assert server.answers([text])[0]["prediction"] == least_likely
    press(page, "Undo")
    expect(page.locator("#lessons li")).to_have_count(0)
    np.testing.assert_allclose(tb.load(server.model).predict_proba(asked), before, rtol=1e-5)


def test_a_near_miss_of_a_class_is_queried_and_a_new_class_is_confirmed(page, show):
    server = show(tb.NaiveBayes().fit(CARDS, INTENTS))
    page.keyboard.type("a thief has it")
    for typed, question, known in [
        ("lost or stolen card", "Did you mean “lost_or_stolen_card”?", ["lost_or_stolen_card", "refund"]),
        ("<q class=own>new", "There is no class", ["<q class=own>new", "lost_or_stolen_card", "refund"]),
    ]:
        expect(page.get_by_role("button", name="Choose")).to_be_enabled()
        before = sizes(server)
        page.get_by_label("Another class").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(".question")).to_contain_text(question)
        assert sizes(server) == before
        page.keyboard.press("Enter")
        expect(page.locator("#lessons")).to_contain_text(f"Is “{known[0]}”")
        assert list(sizes(server)) == known
    assert_fits_and_runs_no_markup(page)


def test_a_form_offers_usual_values_and_says_beside_a_field_what_is_wrong(page, show):
    show(tb.NaiveBayes().fit(*people(600)))
    age, job = page.get_by_label("age"), page.get_by_label("job")
    assert job.evaluate(
        "input => [...input.list.options].map(one => one.value).sort().join().toLowerCase()"
    ) == ("clerk,cook,nurse,pilot")
    assert age.get_attribute("placeholder").startswith("Usually ")
    job.fill("P")
    expect(job).to_have_accessible_description(
        "The model has never seen this value, and takes it as unknown."
    )
    age.fill("forty")
    expect(age).to_have_accessible_description(
        "This is not a number that the model can read. Type one such as 12.5."
    )
    expect(page.locator("#answers li")).to_have_count(0)
    expect(page.locator(".remark:visible")).to_be_in_viewport()
    age.fill("4000")
    expect(age).to_have_accessible_description("This is far from the numbers that the model has seen.")


def test_a_model_of_an_array_takes_its_numbers_in_one_field(page, show):
    show(textbook().fit(np.array([[0, 0], [1, 1], [5, 5], [6, 6]]), [2**60, 2**60, 2**60 + 1, 2**60 + 1]))
    page.keyboard.type("5")
    expect(page.get_by_label("Row", exact=True)).to_have_accessible_description("Type 2 numbers.")
    page.keyboard.type(", 6")
    expect(page.locator("#answers bdi")).to_have_text([str(2**60 + 1), str(2**60)])
    page.keyboard.type(", 7")
    expect(page.get_by_label("Row", exact=True)).to_have_accessible_description("Type 2 numbers.")
    expect(page.locator("#answers li")).to_have_count(0)


def test_stale_answers_cannot_be_clicked_and_a_lesson_whose_response_is_lost_counts_once(page, show):
    server, stalled, keys = show(textbook().fit(CARDS, INTENTS)), [], []
    page.keyboard.type("my card")
    expect(page.locator("#answers button:enabled")).to_have_count(2)
    page.route("**/page/row", lambda route: stalled.append(route), times=1)
    with page.expect_request("**/page/row"):
        page.get_by_label("text", exact=True).fill("money back")
    expect(page.locator("#answers button:disabled")).to_have_count(2)
    stalled[0].continue_()

    def lose_the_first_response(route):
        keys.append(route.request.headers["idempotency-key"])
        response = route.fetch()
        return route.abort() if len(keys) == 1 else route.fulfill(response=response)

    page.route("**/correct", lose_the_first_response)
    press(page, "refund")
    expect(page.locator("#lessons li")).to_have_text(["money backIs “refund”.Undo"])
    assert len(keys) == 2 and len(set(keys)) == 1 and sizes(server)["refund"] == 3


def test_it_says_what_to_do_keeps_the_text_and_recovers_by_itself(page, tmp_path):
    answers, text = page.locator("#answers li"), page.get_by_label("text", exact=True)
    with serving(model := spam_model(tmp_path)) as server:
        page.goto(server.url)
        expect(page.locator("#sign-in")).to_contain_text("needs its token. Paste the link")
        page.keyboard.type("wrong\n")
        expect(page.locator("#sign-in")).to_contain_text("not the server's token")
        page.keyboard.type(f"{server.token}\n")
        page.route("**/page/row", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
        text.fill("cheap")
        expect(page.locator("#connection")).to_contain_text("cannot be reached")
        page.unroute("**/page/row")
        expect(answers).to_have_text(["spam82.4%", "ham17.6%"])
        assert page.get_by_role("button").count() == 0  # There are no lessons without --learn.
    text.fill("meeting")
    expect(page.locator("#connection")).to_contain_text("start it again")
    expect(page.locator("#connection")).to_be_in_viewport()
    with serving(model, token="another", port=server.port):
        expect(page.locator("#sign-in")).to_contain_text("A restart may have changed it")
        page.keyboard.type(f"{server.url}/#token=another\n")
        expect(answers.first).to_contain_text("ham")
        expect(text).to_have_value("meeting")
        expect(page.locator(".problem:visible")).to_have_count(0)


def test_it_teaches_behind_a_tls_proxy(page, show, shared_server, tmp_path):
    with tls_proxy(shared_server, tmp_path) as url:
        show(tb.NaiveBayes().fit(CARDS, INTENTS), url)
        page.keyboard.type("money back")
        press(page, "refund")
        expect(page.locator("#about")).to_contain_text("5 rows")
        assert page.url == url and sizes(shared_server)["refund"] == 3


def test_only_an_allowed_sites_pages_can_call(page, tmp_path):
    call = """([url, headers]) => fetch(url, {method: 'POST', headers, body: '{"rows": ["cheap"]}'})
        .then(response => response.json(), () => "blocked")"""
    with (
        site(lambda request: (200, {"Content-Type": "text/html"}, b"<p>Another site")) as port,
        serving(spam_model(tmp_path), "--allow-origin", f"http://localhost:{port}") as server,
    ):
        request = [f"{server.url}/predict", server.headers | {"Content-Type": "application/json"}]
        page.goto(f"http://localhost:{port}")
        assert page.evaluate(call, request)["answers"][0]["prediction"] == "spam"
        assert "token" in page.evaluate(call, [request[0], {}])["error"]
        page.goto(f"http://127.0.0.1:{port}")
        assert page.evaluate(call, request) == "blocked"
        assert server.metric("tallybayes_answers_total") == 1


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


def test_a_taggers_tags_are_marked_taught_and_taken_back(page, show):
    X, y = ["rye loaf", "goat brie", "loaf with brie", "a knife"], [[1], [2**60 + 1], [1, 2**60 + 1], []]
    server, marked = show(tb.Tagger().fit(X, y)), page.locator("#answers .marked bdi")
    expect(page.locator("#about")).to_contain_text("4 rows with 2 tags")
    page.keyboard.type("goat brie")
    expect(page.locator("#why")).to_contain_text("goat brie")
    expect(marked).to_have_text([str(2**60 + 1)])
    press(page, str(2**60 + 1))
    page.locator("#answers button", has=page.get_by_text("1", exact=True)).press("Enter")
    press(page, "Teach the marked tags")
    expect(page.locator("#lessons")).to_contain_text(f"Is “1”, and was “{2**60 + 1}”.")
    assert server.answers(["goat brie"])[0]["prediction"] == [1]
    press(page, "Undo")
    expect(marked).to_have_text([str(2**60 + 1)])
    assert sizes(server) == {1: 2, 2**60 + 1: 2}
    np.testing.assert_allclose(tb.load(server.model).predict_proba(X), tb.Tagger().fit(X, y).predict_proba(X))
    assert_fits_and_runs_no_markup(page)
