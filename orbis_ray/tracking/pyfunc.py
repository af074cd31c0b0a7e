"""The files that make an exported model's folder an MLflow model."""

import os
import tempfile
import warnings
from importlib import resources
from importlib.metadata import version
from pathlib import Path

from orbis_ray.tracking.environment import QUIET

_CODE = "mlflow_model.py"
_PACKAGES = ("mlflow", "numpy", "pandas", "safetensors", "torch")


def save_mlflow_model(folder: Path, further_packages: list[str], columns: dict[str, str]) -> None:
    """Makes `folder`. MLflow loads this kind of model from source, so nothing is pickled.

    `columns` gives the MLflow type of each input column. Without any, the model takes whatever table it is given.
    """
    os.environ.update(QUIET)
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    inputs = [ColSpec(kind, name) for name, kind in columns.items()]
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        code = Path(scratch, _CODE)
        code.write_bytes(resources.files("orbis_ray.tracking").joinpath(f"{_CODE}.j2").read_bytes())
        mlflow.pyfunc.save_model(
            str(folder),
            python_model=str(code),
            signature=ModelSignature(Schema([*inputs])) if inputs else False,
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in (*_PACKAGES, *further_packages)],
        )
