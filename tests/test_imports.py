import subprocess
import sys

import pytest

LAZY_MODULES = {"matplotlib", "statsmodels", "scipy.stats", "IPython", "papermill", "dask"}
FITTING_SCRIPT = """
from metacurve import accuracy, datasets, harms
accuracy.fit_bivariate(datasets.cage_like()).summary()
harms.fit_incidence(datasets.bevacizumab_like(), treatment="bevacizumab").summary()
"""


@pytest.mark.parametrize("code", ["import metacurve", FITTING_SCRIPT], ids=["import", "fit"])
def test_optional_libraries_are_imported_lazily(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "metacurve" in loaded_modules and not LAZY_MODULES & set(loaded_modules)
