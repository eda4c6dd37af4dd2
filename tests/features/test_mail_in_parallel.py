"""Long jobs decode mail in helper processes, which must never change a result or outlive their use."""

import sys

import pytest
from support import saved, topics

import tallybayes as tb
from tallybayes.features.mail import parallel
from tallybayes.features.mail.texts import texts_of

TEXTS, LABELS = topics(300)
MESSAGES = [f"Subject: café\nContent-Type: text/html\n\n<p>{text}</p>".encode() for text in TEXTS]


@pytest.fixture
def scheduler(monkeypatch):
    """As in a job whose threads have waited long enough."""
    monkeypatch.setattr(parallel, "_scheduler", scheduler := parallel._Scheduler())
    monkeypatch.setattr(parallel, "_LONGEST_WAIT_SECONDS", 0)
    return scheduler


def test_helpers_give_the_model_that_one_process_does(scheduler, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(parallel, "texts_of", None)  # So that only a helper can decode.
        helped = tb.NaiveBayes(tb.Mail(), n_jobs=2).fit([*MESSAGES, None], [*LABELS, LABELS[0]])
    monkeypatch.setattr(parallel, "_LONGEST_WAIT_SECONDS", 1e9)
    assert saved(helped) == saved(
        tb.NaiveBayes(tb.Mail(), n_jobs=2).fit([*MESSAGES, None], [*LABELS, LABELS[0]])
    )


def test_one_thread_starts_no_helper(scheduler, monkeypatch):
    monkeypatch.setattr(parallel, "_LONGEST_WAIT_SECONDS", 1e-12)
    tb.NaiveBayes(tb.Mail(), n_jobs=1).fit(MESSAGES, LABELS).predict(MESSAGES)
    assert not scheduler.idle


def test_a_helper_that_has_died_is_replaced(scheduler):
    expected = list(map(texts_of, MESSAGES))
    assert parallel.texts_of_all(parallel.Job(MESSAGES)) == expected
    scheduler.idle[0].process.kill()
    assert parallel.texts_of_all(parallel.Job(MESSAGES)) == expected and not scheduler.idle
    assert parallel.texts_of_all(parallel.Job(MESSAGES)) == expected and scheduler.idle


@pytest.mark.parametrize("program", ["/no/such/python", "false", "echo"])
def test_where_no_helper_can_start_the_messages_are_decoded_anyway(scheduler, monkeypatch, program):
    monkeypatch.setattr(sys, "executable", program)
    assert parallel.texts_of_all(parallel.Job(MESSAGES)) == list(map(texts_of, MESSAGES))
    assert not scheduler.can_start


def test_an_interrupted_helper_is_stopped(scheduler, monkeypatch):
    parallel.texts_of_all(parallel.Job(MESSAGES))
    process = scheduler.idle[0].process

    def interrupt(file):
        raise KeyboardInterrupt

    monkeypatch.setattr(parallel.pickle, "load", interrupt)
    with pytest.raises(KeyboardInterrupt):
        parallel.texts_of_all(parallel.Job(MESSAGES))
    assert not scheduler.idle and process.returncode is not None


@pytest.mark.parametrize("sender", ["ends", "falls silent"])
def test_a_helper_exits_by_itself(scheduler, sender):
    parallel.texts_of_all(parallel.Job(MESSAGES))
    process = scheduler.idle[0].process
    if sender == "ends":
        process.stdin.close()
    assert process.wait(60) == 0
