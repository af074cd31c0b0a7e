"""The `select` verb."""

import sys

import typer

from orbis_ray.cli.parts.ending import FAILED
from orbis_ray.cli.parts.options import Address, Out, Overrides, SweepFileArgument

_MOST_CLASSES = 20


def select(file: SweepFileArgument, out: Out = None, overrides: Overrides = None, address: Address = None) -> None:
    """Embed, score and select the open images, and show them. Nothing is trained but the encoder."""
    from orbis_ray.cli.parts.progress import progress_display
    from orbis_ray.cli.parts.selecting import SELECTED_FILE, select_open_images
    from orbis_ray.runner import Invocation, Options
    from orbis_ray.store.entries import Ref

    with Invocation.open(file, overrides or (), Options(out, address)) as invocation, progress_display() as show:
        selected = select_open_images(invocation, show)
    for label, data, pool in selected.pools:
        scores = invocation.store[Ref("scores", str(pool.scores))].meta
        by_class = [f"{name} {number:,}" for name, number in zip(data.classes, pool.per_class, strict=True)]
        print(f"{label}: {pool.selected:,} of {sum(scores['counts']):,} usable open images", end="")
        print(f" (left out: {pool.skipped:,} as unreadable, {pool.leaked:,} as copying a held-out image)")
        print(f"  scores from {pool.threshold:.3f} to {scores['best']:.3f}")
        print(f"  by nearest class: {', '.join(by_class[:_MOST_CLASSES])}{', …' * (len(by_class) > _MOST_CLASSES)}")
        print(f"  kept by τ: {', '.join(f'{tau:g} → {number:,}' for tau, number in scores['kept'])}")
    for label, error in selected.errors.items():
        print(f"{label}: {error}", file=sys.stderr)
    print(f"\nGallery and scores: {selected.page}\nSelected files: {selected.folder}/{SELECTED_FILE}")
    raise typer.Exit(FAILED if selected.errors else 0)
