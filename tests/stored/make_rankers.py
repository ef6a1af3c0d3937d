"""Write the rankers that commit 6da20b3 stores as regressions, and one true regression.

Run `python -m tests.stored.make_rankers FILE.zip` with that release, never the code under test.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from lightgbm import LGBMRegressor

from tests.support.searches import FEATURES, fitted, searches
from whyserve import Registry

if __name__ == "__main__":
    rows, folder = searches(12), Path(tempfile.mkdtemp())
    models = {name: fitted(name, rows) for name in ("xgboost", "lightgbm", "catboost")}
    regressor = LGBMRegressor(n_estimators=3, verbose=-1)
    models["regression"] = regressor.fit(rows[FEATURES], rows["grade"])
    registry, fingerprints = Registry(folder / "registry"), {}
    for name, model in models.items():
        version = registry.register(name, model, rows[FEATURES], labels=rows["grade"])
        fingerprints[name] = version.fingerprint
    (folder / "expected.json").write_text(json.dumps(fingerprints))
    shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", folder)
