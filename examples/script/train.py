"""Logistic regression on CSV files. It knows nothing of orbis_ray."""

import argparse

import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

parser = argparse.ArgumentParser()
parser.add_argument("--data")
parser.add_argument("--out")
parser.add_argument("--alpha", type=float)
parser.add_argument("--epochs", type=int)
parser.add_argument("--seed", type=int)
args = parser.parse_args()

train, val, test = (pd.read_csv(f"{args.data}/{name}.csv", index_col="id") for name in ("train", "val", "test"))
columns = list(test.columns)  # test.csv has the inputs alone
model = make_pipeline(
    SimpleImputer(),
    StandardScaler(),
    SGDClassifier(loss="log_loss", alpha=args.alpha, max_iter=args.epochs, tol=None, random_state=args.seed),
).fit(train[columns], train["label"])

asked = pd.concat([val[columns], test])
names = [f"p.{name}" for name in model.classes_]
pd.DataFrame(model.predict_proba(asked), index=asked.index, columns=names).to_csv(args.out)
