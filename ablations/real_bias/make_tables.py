"""Write the tables of these studies from the publishers' files.

    python ablations/real_bias/make_tables.py utkface STUDY OUT     a clone of junjie1003/DL-Fairness-Study
    python ablations/real_bias/make_tables.py adult FOLDER OUT      with UCI's adult.data and adult.test
    python ablations/real_bias/make_tables.py compas FILE OUT       ProPublica's compas-scores-two-years.csv

That study keeps its splits as pickles, so `utkface` runs whatever three of its files hold. Use a clone that you trust.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

SPLITS = 10
ADULT_COLUMNS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex capital_gain "
    "capital_loss hours_per_week native_country label"
)
COMPAS_FEATURES = (
    "sex age age_cat race juv_fel_count juv_misd_count juv_other_count priors_count c_charge_degree c_charge_desc"
)


def utkface(study: Path) -> dict[str, pd.DataFrame]:
    """The study's photographs with gender as the class and race as the bias. Half of its held-out ones validate."""
    folder = study / "data/utkface/pickles/biased_utk_face-target_gender-bias_race-0.9"

    def rows(name: str) -> pd.DataFrame:
        files, gender, race = pd.read_pickle(folder / f"{name}_dataset.pkl")
        columns = {"label": np.where(gender, "female", "male"), "bias": np.where(race, "other", "white")}
        return pd.DataFrame({"path": [f"images/{file}" for file in files], **columns})

    order = np.asarray(pd.read_pickle(study / "data/clusters/utk_face_rand_indices_race.pkl"))
    held_out, half = rows("test").iloc[order], len(order) // 2
    splits = {"train": rows("train"), "val": held_out[:half], "test": held_out[half:]}
    return {"utkface_race": pd.concat(table.assign(split=name) for name, table in splits.items())}


def adult(folder: Path) -> dict[str, pd.DataFrame]:
    """Both of UCI's files, without the rows that have a gap. By race, only White and Black are kept."""
    options = {"names": ADULT_COLUMNS.split(), "na_values": "?", "skipinitialspace": True, "comment": "|"}
    table = pd.concat(pd.read_csv(folder / name, **options) for name in ("adult.data", "adult.test"))
    table = table.drop(columns="fnlwgt").dropna()
    table["label"] = table["label"].str.startswith(">").astype(int)
    by_race = table[table["race"].isin(["White", "Black"])]
    return {"adult_sex": for_ffb(table, "sex", "Male"), "adult_race": for_ffb(by_race, "race", "White")}


def compas(file: Path) -> dict[str, pd.DataFrame]:
    """The defendants whom ProPublica's own analysis keeps. The class is a new offence within two years."""
    table = pd.read_csv(file, keep_default_na=False, na_values="")
    is_kept = table["days_b_screening_arrest"].between(-30, 30) & (table["is_recid"] != -1)
    is_kept &= (table["c_charge_degree"] != "O") & (table["score_text"] != "N/A")
    table = table[is_kept].rename(columns={"two_year_recid": "label"})[[*COMPAS_FEATURES.split(), "label"]]
    return {"compas_sex": for_ffb(table, "sex", "Male"), "compas_race": for_ffb(table, "race", "Caucasian")}


def for_ffb(table: pd.DataFrame, column: str, value: str) -> pd.DataFrame:
    """The table with that column as a bias of two values, and with ten stratified splits of 40, 30 and 30%."""
    table = table.reset_index(drop=True)
    label, bias = table.pop("label"), np.where(table.pop(column) == value, value, "other")
    numbers = table.select_dtypes("number")
    table[numbers.columns] = (numbers - numbers.mean()) / numbers.std()  # FFB scales these, and no one-hot column
    table = table.add_prefix("x_").assign(label=label, bias=bias)
    for seed in range(SPLITS):
        _, rest = train_test_split(table.index, test_size=0.6, stratify=label, random_state=seed)
        test, val = train_test_split(rest, test_size=0.5, stratify=label[rest], random_state=seed)
        table[f"split_{seed}"] = np.select([table.index.isin(val), table.index.isin(test)], ["val", "test"], "train")
    return table


def main() -> None:
    readers = {"utkface": utkface, "adult": adult, "compas": compas}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", choices=readers)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    for name, table in readers[given.data](given.source).items():
        table.to_csv(given.out / f"{name}.csv", index=False)


if __name__ == "__main__":
    main()
