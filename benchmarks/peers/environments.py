"""A virtual environment per peer, so that no peer is a dependency of the engine."""

import json
import subprocess
import sys
import venv
from pathlib import Path

# Each inner list is one `pip install`. Torch goes first so that its CPU build is the one that stays.
REQUIREMENTS = {
    "flaml": [["flaml[automl]==2.8.*", "pandas<3", "pyarrow", "psutil"]],
    "autogluon": [
        ["torch==2.13.0"],
        ["autogluon.tabular[lightgbm,catboost,fastai,tabm]==1.6.*", "xgboost-cpu<3.4", "pyarrow"],
    ],
    "catboost": [["catboost==1.2.*", "pandas<3", "pyarrow", "psutil"]],
    "featuretools": [["featuretools==1.31.*", "lightgbm", "pandas<3", "setuptools<81", "pyarrow"]],
    "h2o": [["h2o==3.46.*", "pandas<3", "pyarrow", "psutil"]],
    "operon": [["pyoperon==0.6.*", "scikit-learn", "pandas"]],
    "statsforecast": [["statsforecast==2.1.*", "pyarrow"]],
    "tpot": [["tpot==1.1.*", "setuptools<80", "pandas<3", "pyarrow", "psutil"]],
}


def python_for(system: str, folder: Path) -> Path:
    """Return the Python interpreter that runs `system`.

    A peer's environment is made in `folder` on first use.
    """
    if system not in REQUIREMENTS:
        return Path(sys.executable)
    home = folder.absolute() / system
    python = home / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    receipt = home / "installed.json"
    wanted = json.dumps(REQUIREMENTS[system])
    if not receipt.exists() or receipt.read_text() != wanted:
        venv.create(home, with_pip=True, clear=True)
        for packages in REQUIREMENTS[system]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        receipt.write_text(wanted)
    return python
