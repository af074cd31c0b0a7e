"""What a variant's name says about its method, and the refusal of variants that would not be what they are named."""

import difflib
import re
from dataclasses import replace

from orbis_ray.methods import METHODS
from orbis_ray.spec.layers import Given, Origin
from orbis_ray.spec.names import looked_up, method_name, named_method
from orbis_ray.spec.sweep_file import SweepFile, Variant

_ALIKE = 0.84


def with_named_method(file: SweepFile, name: str) -> Variant:
    """The variant of this name, with a `method` if it is named after one and says nothing else of one."""
    variant, base = file.variants[name], file.base.get("method")
    own = variant.own_keys
    if "method" in own | file.grid.swept or (base and base.is_override):
        return variant
    if not (method := named_method(name)):
        in_base = set(looked_up(base, method_name).split("+")) if base else {"vanilla"}
        meant = _resembled(name)
        changes_base = bool(base and own)
        if meant and not changes_base and not set(meant.split("+")) <= in_base | {"vanilla"}:
            raise variant.origin.error(
                f"the variant '{name}' names no method, so it would train {base.value if base else 'vanilla'}. "
                f"Did you mean method: {meant}? Give it a method."
            )
        return variant
    if base and own and looked_up(base, method_name) != method:
        raise base.refused(f"the variant '{name}' is named after another method. Give it a method of its own.")
    # The name may then describe the data, as in `subsample: {data.fraction: 10%}`.
    changes_only_data = bool(own) and all(key.startswith("data.") for key in own)
    if changes_only_data and not base and method != "vanilla":
        raise variant.origin.error(
            f"the variant '{name}' is named after a method, and changes only the data. "
            f"Say which is meant: method: {method}, or method: vanilla."
        )
    return replace(variant, settings=variant.settings | {"method": Given("method", method, Origin(file.source))})


def _resembled(name: str) -> str | None:
    """The method that `name` looks like a slip for, such as `group_dro`, `lff-be` or an add-on by itself."""
    squeezed = [re.sub(r"[\W_]", "", part) for part in name.lower().split("+")]
    split = [word for word in re.split(r"[\W_]+", name.lower()) if word]
    # A name that starts with a method's, as `lff_long` does, says that method.
    leading = [word for word in split[:1] if named_method(word)]
    for words in (squeezed, split, leading):
        found = [difflib.get_close_matches(word, METHODS.names(), 1, _ALIKE) for word in words]
        if words and all(found):
            parts = [nearest for (nearest,) in found]
            spellings = ["+".join(parts), *(f"{host}+{'+'.join(parts)}" for host in ("vanilla", "groupdro"))]
            return next(filter(None, map(named_method, spellings)), None)
    return None
