"""The file that --costs names."""

import math

from ..analysis.decide import Costs
from ..errors import InputError


def read_costs(path: str | None, encoding: str = "utf-8") -> Costs | None:
    if path is None:
        return None
    # Reading a file needs PyArrow, which a command without --costs may never import.
    from ..data.cells import ErrorWithRemedy
    from ..data.files import Files

    try:
        with Files(
            [path], columns={"truth": "string", "answer": "string", "cost": "number"}, encoding=encoding
        ) as files:
            chunks = list(files)
    except ErrorWithRemedy as error:
        raise InputError(
            f"{error.args[0]} --costs takes the header truth,answer,cost and rows such as ham,spam,9."
        ) from None
    costs: dict[tuple[str, str], float] = {}
    for chunk in chunks:
        cells = (chunk.columns[name].tolist() for name in ("truth", "answer", "cost"))
        for at, (truth, answer, cost) in enumerate(zip(*cells, strict=True)):
            if not (truth and answer and 0 <= cost < math.inf):
                raise InputError(f"{chunk.place(at)}: give a truth, an answer and a cost of 0 or more.")
            if costs.setdefault((truth.strip(), answer.strip()), cost) != cost:
                raise InputError(f"{chunk.place(at)}: this truth and answer already have a cost. Keep one.")
    return costs
