"""The versions of orbis_ray's own arithmetic, which stand for its code in keys.

A module that is as it was released enters a key by its version here, and not by its text. So an upgrade retrains only
what it has changed the results of. Raise a module's version whenever its output changes for the same settings: all
stages that import it then get new keys. The stored loss curves in the tests fail until that is done.
"""

VERSIONS: dict[str, int] = {
    "orbis_ray.evaluation.metrics._accuracy": 2,
    "orbis_ray.methods.adjust": 2,
    "orbis_ray.methods.afr": 3,
    "orbis_ray.methods.cnc": 2,
    "orbis_ray.methods.irm": 2,
    "orbis_ray.methods.selecmix": 2,
    "orbis_ray.models.weights": 2,
    "orbis_ray.openset.intake": 2,
}
"""The version of each module. One that is not listed has version 1."""
