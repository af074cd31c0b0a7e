"""Finding the stored plan that a person means by a sweep's name or file."""

from orbis_ray.errors import InputError, suggestion
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import Plan, invocations, load_plan, sweep_names


def matching_invocations(store: Store, name: str | None, start: str = "") -> list[tuple[str, str]]:
    """The IDs that begin with `start`, each with its sweep's name, oldest first. Without `name`, of every sweep."""
    store.check_format()
    stored = {sweep: identities for sweep in sweep_names(store) if (identities := invocations(store, sweep))}
    if not stored:
        raise InputError(f"--out: {store.out} holds no sweep. Give the --out that the sweep was run with.")
    if name is not None and name not in stored and name.endswith((".yaml", ".yml")):
        from orbis_ray.spec.sweep_file import load_sweep_file
        from orbis_ray.spec.sweep_names import stored_name

        name = stored_name(store, load_sweep_file(name))
    if name is not None and name not in stored:
        raise InputError(f"{store.out} holds no sweep named '{name}'. {suggestion(name, stored)}".strip())
    sweeps = stored if name is None else [name]
    found = sorted((identity, sweep) for sweep in sweeps for identity in stored[sweep] if identity.startswith(start))
    if not found:
        raise InputError(
            f"--invocation: no ID{f' of {name}' if name else ''} starts with '{start}'. --list shows them."
        )
    return found


def find_plan(store: Store, name: str | None, invocation: str = "") -> Plan:
    """The latest plan with rows, or the one whose ID starts with `invocation`."""
    found = matching_invocations(store, name, invocation)
    if invocation and len(found) > 1:
        raise InputError(f"--invocation: {len(found):,} IDs start with '{invocation}'. --list shows them.")
    plans = (load_plan(store, sweep, identity) for identity, sweep in reversed(found))
    if (plan := next((plan for plan in plans if plan.rows), None)) is None:
        raise InputError(
            f"{found[-1][1]} was made by `orbis-ray select`, and has no results. Run that again for its page."
        )
    return plan
