"""tallybayes filter. It runs once a message, so it imports no more than `predict --text`."""

import sys

from .. import limits
from ..analysis.answers import Rule
from ..errors import InputError, listing
from ..files.mail import with_verdict, without_verdict
from ..model import engine_of
from .costs import read_costs
from .options import Accuracy, CostsFile, Flag, MinConfidence, Model, Precision, Prior, Recall
from .paths import open_model


def filter(
    path: Model,
    min_confidence: MinConfidence = None,
    accuracy: Accuracy = None,
    costs: CostsFile = None,
    flag: Flag = None,
    recall: Recall = None,
    precision: Precision = None,
    prior: Prior = None,
) -> None:
    """Copy a message from standard input to output, adding the header X-Tallybayes: LABEL; confidence=P.

    An answer that the options withhold has the label "unsure". On any failure the status is 75, which tells
    a mail system to keep the message.
    """
    # Read first, so that whoever writes the message does not meet a closed pipe if the rest fails.
    message = sys.stdin.buffer.read()
    with engine_of(open_model(path, None, prior)).answering() as predictor:
        rule = Rule(
            predictor,
            min_confidence=min_confidence,
            accuracy=accuracy,
            costs=read_costs(costs),
            flag=flag,
            recall=recall,
            precision=precision,
        )
        schema = predictor.tally.schema
        cell_types = list(schema.columns.values())
        if cell_types not in (["bytes"], ["string"]):
            raise InputError(
                f"filter needs a model of mail, but {path} reads the columns {listing(schema.columns)}. "
                "Train one on a folder that has a subfolder of mail for each class."
            )
        evidence = without_verdict(message)[: limits.MAIL_BYTES]
        row = evidence if cell_types == ["bytes"] else evidence.decode(errors="replace")
        answers = rule.answer(predictor, schema.read([row]))
    label = "unsure" if answers.labels[0] is None else str(answers.labels[0])
    sys.stdout.buffer.write(with_verdict(message, label, float(answers.confidence[0])))
    sys.stdout.buffer.flush()
