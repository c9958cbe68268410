"""Write scikit-learn's breast cancer table as train.csv, test.csv and new.csv, in the given folder."""

import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
cancer = load_breast_cancer(as_frame=True)
table = cancer.data.assign(diagnosis=cancer.target_names[cancer.target])
train, test = train_test_split(table, test_size=1 / 3, random_state=0, stratify=table["diagnosis"])
train.to_csv(folder / "train.csv", index=False)
test.to_csv(folder / "test.csv", index=False)
test.drop(columns="diagnosis").head().to_csv(folder / "new.csv", index=False)
