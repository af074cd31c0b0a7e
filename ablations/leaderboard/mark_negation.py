"""Give SST-2 a bias label: whether a sentence has a word of negation, which goes with negative reviews.

    python ablations/leaderboard/mark_negation.py IN.csv OUT.csv

IN.csv has the columns text, label and split.
"""

import sys

import pandas as pd

NEGATION = r"\b(?:not|no|never|nothing|nobody|none|neither|nor|cannot)\b|n't\b"

if __name__ == "__main__":
    source, target = sys.argv[1:]
    table = pd.read_csv(source, keep_default_na=False)
    table["bias"] = table["text"].str.contains(NEGATION, case=False).map({True: "negation", False: "plain"})
    table.to_csv(target, index=False)
