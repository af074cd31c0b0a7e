"""Time orbis_ray beside its peers: `python -m benchmarks [NAME ...] --mnist DIR --bar DIR --photos DIR`."""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import engine, timing
from benchmarks.against_tune import bar, colored_mnist, compare
from benchmarks.bare_step import bare_step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, all that the given data allows")
    parser.add_argument("--mnist", type=os.path.abspath, help="a folder with MNIST's IDX files")
    parser.add_argument("--bar", type=os.path.abspath, help="the original release of BAR")
    parser.add_argument("--photos", type=os.path.abspath, help="about 1,000 photographs, as BAR's open set")
    parser.add_argument(
        "--peers", nargs="*", default=["careful", "usual"], help="usual:1 runs only one λ; BAR takes the first"
    )
    parser.add_argument("--also", nargs="*", default=[], metavar="KEY=VALUE", help="time BAR again with each setting")
    parser.add_argument("--release", type=Path, help="a checkout of another release, to time before each of ours")
    given = parser.parse_args()

    def peers() -> list[str]:
        return given.peers if timing.checkout == timing.ROOT else []

    benchmarks: dict[str, Callable[[Path], None]] = {
        each.__name__: each
        for each in (engine.component, engine.per_trial, engine.dry_run, engine.unchanged_open_set, engine.halving)
    }
    benchmarks["bare_step"] = bare_step
    if given.mnist:
        benchmarks["cmnist"] = lambda folder: compare(colored_mnist(given.mnist, folder), peers(), folder)
    if given.bar and given.photos:
        benchmarks["bar"] = lambda folder: compare(bar(given.bar, given.photos, True), peers()[:1], folder, given.also)
        benchmarks["bar_without_be"] = lambda folder: compare(
            bar(given.bar, given.photos, False), peers()[:1], folder, given.also
        )
    if unknown := set(given.names) - benchmarks.keys():
        parser.error(f"{', '.join(unknown)}: with the given data, the benchmarks are {', '.join(benchmarks)}")
    for name in given.names or benchmarks:
        for checkout in filter(None, [given.release, timing.ROOT]):
            timing.checkout = checkout.resolve()
            print(f"\nWith {timing.checkout}:" * bool(given.release), end="")
            with tempfile.TemporaryDirectory(prefix="benchmark-") as folder:
                benchmarks[name](Path(folder))


if __name__ == "__main__":
    main()
