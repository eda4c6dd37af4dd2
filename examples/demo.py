"""Train, evaluate, explain and update a classifier of phone reviews, through the command line."""

import csv
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

REVIEWS = Path(__file__).with_name("phone_reviews.csv")
COMPLAINT = "The camera is not great and the screen is not bright."


def split_reviews(folder: str) -> None:
    """Hold out every fifth review."""
    with REVIEWS.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    parts = {"train.csv": [row for at, row in enumerate(rows) if at % 5], "test.csv": rows[::5]}
    for name, part in parts.items():
        with Path(folder, name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *part])


def main() -> None:
    print("The phone reviews in this demo are model-written and model-labelled.")
    print("They show how tallybayes is used, not how accurate it is.")
    steps = {
        "Train. The model tunes itself, and estimates its own accuracy.": [
            "train train.csv --target label -o reviews.tally"
        ],
        "Check it on reviews that it has not seen.": ["evaluate reviews.tally test.csv"],
        "Classify new text. With --min-confidence, an unsure answer is left empty.": [
            "predict reviews.tally --keep text --min-confidence 0.8 --text 'Love it, the camera is excellent'"
            " --text 'Slow and cheap. I want a refund' --text 'It came on Tuesday'"
        ],
        "The textbook model sees only a bag of words, so it takes this complaint for praise.": [
            "train train.csv --target label --no-tune -o textbook.tally",
            f"explain textbook.tally --text '{COMPLAINT}'",
        ],
        "The default model knows what 'not' does to the words after it.": [
            f"explain reviews.tally --text '{COMPLAINT}'"
        ],
        "A model is counts, so it learns more rows, and forgets them, without retraining.": [
            "update reviews.tally test.csv",
            "forget reviews.tally test.csv",
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        split_reviews(folder)
        for number, (heading, commands) in enumerate(steps.items(), 1):
            print(f"\n\n== {number}. {heading}")
            for command in commands:
                print(f"\n$ tallybayes {command}", flush=True)
                arguments = [sys.executable, "-m", "tallybayes", *shlex.split(command)]
                subprocess.run(arguments, cwd=folder, check=True)


if __name__ == "__main__":
    main()
