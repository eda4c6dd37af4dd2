"""Asking a real server process: answers, explanations, bad input and who may call."""

import asyncio
import base64
import http.client
import io
import json
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import pytest
from serving import eventually, serving, spam_model
from support import people, squares, topics

import tallybayes as tb
from tallybayes.cli import main
from tallybayes.server import questions, running
from tallybayes.server.access import Access
from tallybayes.server.batching import Batcher
from tallybayes.server.snapshot import Snapshot
from tallybayes.server.wire import MOST_BYTES, MOST_ROWS, Refusal


@pytest.fixture(scope="module")
def spam(tmp_path_factory):
    with serving(spam_model(tmp_path_factory.mktemp("spam"))) as server:
        yield server


@pytest.fixture(scope="module")
def serve_model(tmp_path_factory):
    """Puts any model in service, in one process that has no token."""
    with serving(spam_model(tmp_path_factory.mktemp("any")), token=None) as server:
        yield server.switch_to


def test_texts_and_objects_get_the_hand_worked_answer(spam):
    expected = {"prediction": "spam", "confidence": pytest.approx(14 / 17)}
    assert spam.post("/predict", ["cheap"]).json() == {"answers": [expected]}
    assert spam.answers(["cheap", {"text": "cheap", "id": [7]}]) == [expected] * 2
    assert spam.answers([]) == []


def test_the_options_have_their_python_names(spam):
    (answer,) = spam.answers(["cheap"], top=1, proba=True, min_confidence=0.9, accuracy=None)
    assert (answer["prediction"], answer["top_1"]) == (None, "spam")
    assert answer["p_ham"] == pytest.approx(3 / 17)
    for cost in {"truth": "ham", "answer": "spam", "cost": 9}, ["ham", "spam", 9]:
        assert spam.answers(["cheap"], costs=[cost])[0]["prediction"] == "ham"


def test_explanations_add_up(spam):
    (explanation,) = spam.post("/explain", ["cheap"]).json()["explanations"]
    assert explanation["margin"] == pytest.approx(np.log(14 / 3))
    assert sum(term["weight"] for term in explanation["contributions"]) == pytest.approx(np.log(14 / 3))


def test_a_huge_text_is_answered_but_not_explained(spam):
    refused = spam.post("/explain", texts := ["cheap " * 200_000])
    assert refused.status_code == 413 and "1 MB of text" in refused.json()["error"]
    assert spam.answers(texts)[0]["prediction"] == "spam"


def test_many_texts_are_answered_as_by_the_other_fronts(serve_model, capsys):
    model, texts = tb.NaiveBayes().fit(*topics(400)), topics(1500, seed=1)[0]
    server = serve_model(model)
    result = server.post("/predict", texts, accuracy=0.9, top=2).json()
    assert [answer["prediction"] for answer in result["answers"]] == list(model.decide(texts, accuracy=0.9))
    assert result["threshold"] == model.threshold(accuracy=0.9)
    flags = ["--accuracy=0.9", "--top=2", "--format=jsonl"]
    main(["predict", str(server.model), "--text", texts[0], *flags])
    assert json.loads(capsys.readouterr().out) == pytest.approx(result["answers"][0])
    assert server.client.get("/model").json() == json.loads(json.dumps(model.summary().to_dict()))


def test_texts_that_arrive_together_each_get_their_own_answer():
    model, texts = tb.NaiveBayes().fit(*topics(100)), [*topics(5, seed=1)[0], "", "\ud800"]
    snapshots, batcher = [Snapshot(model, None), Snapshot(model.prune(3), None)], Batcher()
    asked = [(snapshots[at in (3, 4)], text) for at, text in enumerate(texts)]

    async def ask_all():
        return await asyncio.gather(*(batcher.answer(*question) for question in asked))

    with ThreadPoolExecutor() as pool:  # The browser tests keep an event loop on this thread.
        together = pool.submit(asyncio.run, ask_all()).result()
    assert together == [questions.answer(snapshot, [text], {}) for snapshot, text in asked]


def test_each_row_is_answered_as_its_own_sort_and_by_its_correction(serve_model):
    texts, labels = topics(1200, classes=2, signal=0.3)
    accounts = [f"{label}{at % 150}"[::-1] for at, label in enumerate(map(str, labels))]
    keyed = tb.NaiveBayes().fit({"text": texts, "account": accounts}, labels)
    assert "known" in keyed.summary().estimate
    plain = tb.NaiveBayes().fit({"text": texts, "shop": ["the only one"] * 1200}, labels)
    rows = [{"text": texts[0], "account": account, "shop": "a"} for account in (*accounts[:4], "new")]
    plain.correct(rows[:1], [label for label in plain.classes_ if label != plain.predict(rows)[0]])
    for model in keyed, plain:
        server, expected = serve_model(model), model.predict_proba(rows).max(axis=1)
        assert [answer["confidence"] for answer in server.answers(rows)] == pytest.approx(expected)
        assert [server.answers([row])[0]["confidence"] for row in rows] == pytest.approx(expected)


def test_a_table_takes_gaps_and_dates_and_gives_notices(serve_model):
    model = tb.NaiveBayes().fit(*people(400))
    server = serve_model(model)
    row = {"age": 40, "job": "Pilot", "joined": "2024-06-01"}
    assert server.answers([row])[0]["confidence"] == pytest.approx(model.predict_proba([row]).max())
    assert "'age'" in server.post("/predict", [{"years": 40}]).json()["notices"][0]
    assert "notices" not in server.post("/predict", [row]).json()
    assert "'age'" in server.post("/predict", ["40"]).json()["error"]


def test_an_image_comes_in_base64_and_never_as_a_path(serve_model, tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    images, labels = squares(80)
    server = serve_model(tb.NaiveBayes().fit(images, labels))
    pillow.fromarray(images[0]).save(file := io.BytesIO(), "png")
    (path := tmp_path / "square.png").write_bytes(file.getvalue())
    assert (
        server.answers([{"image": base64.b64encode(file.getvalue()).decode()}])[0]["prediction"] == labels[0]
    )
    for row in str(path), [str(path)], {"image": str(path)}, {"image": {"path": str(path), "bytes": None}}:
        assert server.post("/predict", [row]).status_code == 400


def test_a_model_of_an_array_takes_lists(serve_model):
    server = serve_model(tb.NaiveBayes(tune=False).fit([[0], [2], [4], [6]], list("aabb")))
    assert server.answers([[2]]) == [{"prediction": "a", "confidence": pytest.approx(0.982014)}]
    for too_long in [2, 6], {"0": 2, "1": 6}:
        assert server.post("/predict", [too_long]).status_code == 400


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"rows": ["caf\xe9"]}', "UTF-8"),
        (b"[" * 100_000, "nested too deep"),
        (b'["cheap"]', "no list of rows"),
        (b'{"rows": ["cheap", 3]}', "Row 1"),
        (b'{"rows": ["cheap"], "probabilities": true}', "'proba'"),
        (b'{"rows": ["cheap"], "top": 0}', "top"),
        (b'{"rows": ["cheap"], "flag": ["spam"], "recall": 0.9}', "flag"),
        (b'{"rows": ["cheap"], "costs": [[[], "spam", 1]]}', "costs"),
        (b'{"rows": ["cheap"], "min_confidence": 1%s}' % (b"0" * 400), "from 0 to 1"),
        (b'{"rows": ["cheap"], "accuracy": 0.9}', "confidence curve"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_400_and_our_message(spam, body, message):
    for route in "/predict", "/explain":
        response = spam.client.post(route, content=body)
        assert response.status_code == 400 and message in response.json()["error"]


def test_wrong_routes_and_methods_get_our_messages(spam):
    assert "/predict" in spam.client.get("/classify").json()["error"]
    assert spam.client.get("/predict").headers["Allow"] == "POST"
    refused = spam.post("/learn", [{"text": "hello", "label": "ham"}])
    assert refused.status_code == 403 and "--learn" in refused.json()["error"]


def test_a_large_body_is_refused_before_it_is_sent(spam):
    with closing(http.client.HTTPConnection("127.0.0.1", spam.port)) as connection:
        connection.request("POST", "/predict", headers=spam.headers | {"Content-Length": MOST_BYTES + 1})
        assert connection.getresponse().status == 413
    chunks = (b" " * (1 << 20) for _ in range(1 + (MOST_BYTES >> 20)))
    assert spam.client.post("/predict", content=chunks).status_code == 413
    assert spam.post("/predict", [""] * (MOST_ROWS + 1)).status_code == 413


def test_only_health_and_the_page_need_no_token(spam):
    with httpx.Client(base_url=spam.url, trust_env=False) as stranger:
        assert [stranger.get(route).status_code for route in ("/health", "/")] == [200, 200]
        for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": spam.token}:
            for route in "/model", "/metrics", "/openapi.json":
                assert stranger.get(route, headers=headers).status_code == 401
            for route in "/predict", "/explain", "/learn", "/forget":
                assert stranger.post(route, json={"rows": []}, headers=headers).status_code == 401
    assert spam.token not in spam.banner


def test_other_sites_are_refused_even_with_no_token(serve_model):
    server = serve_model(tb.NaiveBayes(tune=False).fit(["a"], ["b"]))

    def status(**headers):
        return server.client.post("/predict", json={"rows": []}, headers=headers).status_code

    assert status() == status(Origin=server.url) == status(Host=f"localhost:{server.port}") == 200
    assert status(Origin="https://other.example") == status(Origin="null") == 403
    assert status(Origin=f"http://127.0.0.1:{server.port + 1}") == 403
    assert status(Host="rebound.example", Origin="http://rebound.example") == 403
    assert status(Host="localhost.rebound.example") == status(**{"Sec-Fetch-Site": "cross-site"}) == 403


def test_an_allowed_name_works_through_a_proxy_and_brings_a_token(tmp_path):
    with serving(spam_model(tmp_path), "--allow-host", "tickets.example", token=None) as server:
        origin = {"Origin": "https://tickets.example"}
        for headers in origin, origin | {"Host": "tickets.example"}:
            assert server.client.get("/model", headers=headers).status_code == 200
        assert server.client.get("/model", headers={"Authorization": ""}).status_code == 401


def test_on_the_network_any_name_is_accepted_but_no_other_origin():
    access, headers = Access("t", any_host=True), {b"host": b"a.example", b"authorization": b"Bearer t"}
    access.check(headers, public=False)
    with pytest.raises(Refusal, match="other web sites"):
        access.check(headers | {b"origin": b"http://b.example"}, public=False)


def test_metrics_count_requests_and_hold_nothing_from_them(spam):
    series = "tallybayes_answers_total", 'tallybayes_request_seconds_count{route="/predict",status="200"}'
    before = [spam.metric(name) for name in series]
    spam.answers(["secret", "words"])
    spam.client.get("/secret?secret")
    spam.post("/predict", ["secret"], secret=1)
    assert [spam.metric(name) for name in series] == [before[0] + 2, before[1] + 1]
    assert "secret" not in spam.client.get("/metrics").text and spam.log() == ""


# A long question waits, wherever it runs, until the test makes the file `go`. One that says "fault" fails.
PRELUDE = """
import pathlib, sys, time
from tallybayes.server import questions, running
answer, folder = questions.answer, pathlib.Path(sys.argv[2]).parent
def held(snapshot, rows, options):
    if "fault" in rows:
        raise RuntimeError(rows)
    if len(rows) > 50:
        (folder / "started").touch()
        while not (folder / "go").exists():
            time.sleep(0.01)
    return answer(snapshot, rows, options)
questions.answer = held
"""


signalled = pytest.mark.skipif(sys.platform == "win32", reason="another process can only be killed")


@signalled
def test_a_long_question_holds_up_no_other_and_outlasts_sigterm(tmp_path):
    with serving(spam_model(tmp_path), "--learn", prelude=PRELUDE) as server, ThreadPoolExecutor() as pool:
        try:
            long = pool.submit(server.answers, ["cheap"] * 100)
            eventually((tmp_path / "started").exists)
            assert server.post("/learn", [{"text": "lunch", "label": "ham"}]).json() == {"rows": 4}
            assert server.answers(["lunch"])[0]["prediction"] == "ham"
            assert server.post("/predict", ["fault", "private"]).status_code == 500
            server.process.terminate()
            eventually(lambda: refuses_connections(server.port))
        finally:
            (tmp_path / "go").touch()
        assert len(long.result()) == 100 and server.process.wait() == 0
    assert "RuntimeError" in server.log() and "private" not in server.log()


@signalled
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_the_other_signals_end_it_as_quietly(tmp_path, name):
    with serving(spam_model(tmp_path)) as server:
        server.answers(["cheap"])
        server.process.send_signal(signal.Signals[name])
        assert server.process.wait(120) == 0 and server.log() == ""


def test_a_port_that_is_taken_is_a_clear_error(spam):
    with pytest.raises(tb.InputError, match=r"port \d+: \w.*\w\. Give another --host or --port"):
        running._listen("127.0.0.1", spam.port)


def refuses_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0
