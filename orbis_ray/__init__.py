"""A sweep and ablation engine for research on dataset bias."""

from orbis_ray.api import load_predictions, run_sweep
from orbis_ray.errors import InputError, OrbisError

__all__ = ["InputError", "OrbisError", "load_predictions", "run_sweep"]
