"""`python -m tests.release`: declare the source as it stands to be the released one, so that keys hold its versions.

It first trains the stored loss curves again, and stops if one has changed while its version has not.
"""

import json
import pkgutil

import orbis_ray
from orbis_ray.graph.code import RELEASED, release_entry
from tests.curves import regenerate

KEYED = ("methods", "openset", "copies", "embedding", "scoring", "training", "evaluation", "data", "models")
KEYED += ("plugin", "settings", "streams")


def keyed_modules():
    """Those that a stage may run. Planning and reports are in no key."""
    names = (module.name for module in pkgutil.walk_packages(orbis_ray.__path__, "orbis_ray."))
    return sorted(name for name in names if name.split(".")[1] in KEYED)


if __name__ == "__main__":
    regenerate()
    lines = (f"{json.dumps(name)}: {json.dumps(release_entry(name))}" for name in keyed_modules())
    RELEASED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
