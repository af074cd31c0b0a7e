"""From what a user wrote for one cell to all that its trials do."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.images.open_set import OpenSettings
from orbis_ray.data.images.views import ViewSettings
from orbis_ray.errors import InputError
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.methods.command import Command, CommandValues
from orbis_ray.methods.thresholds import Thresholds
from orbis_ray.models.backbone import BACKBONES, Backbone
from orbis_ray.models.hardware import Hardware
from orbis_ray.models.hf_backbone import PREFIX, HfBackbone, HfSettings
from orbis_ray.models.shape import InputShape
from orbis_ray.models.timm_backbone import timm_backbone
from orbis_ray.openset.settings import EncoderSettings, PoolSettings, SimclrSettings
from orbis_ray.spec.cell_settings import FinderRecipe, RootSettings, as_written
from orbis_ray.spec.layers import COMMAND_VALUES, Layer, Origin, as_layer, dotted
from orbis_ray.spec.merged import Checker, Merged
from orbis_ray.spec.names import components, looked_up
from orbis_ray.spec.setup import DataChoice, EncoderChoice, Setup, needs_scores
from orbis_ray.training.estimator import Estimator
from orbis_ray.training.finder import Finder
from orbis_ray.training.settings import TrainSettings
from orbis_ray.training.spec import Part, TrialSpec, is_built_in

ChooseHardware = Callable[[str, str], Hardware]
"""A function that chooses hardware from the settings `device` and `precision`, either of which may be `auto`."""
AUTO_FOR_LARGE_MODELS = "auto, for a large model"
"""What `precision: auto` becomes where arithmetic is most of the cost, so that bf16 may pay on a CPU too."""
_PROBE = {"train.augment": "none", "train.lr": 1e-3}
"""Defaults under a frozen backbone. Unaugmented inputs are embedded once, and a fine-tuning rate is too low."""


class Resolver:
    """Lays the settings of cells over their defaults, checks them, and gives each cell's typed `Setup`."""

    def __init__(self, hardware: ChooseHardware, datasets: Sequence[str] = ()) -> None:
        self._hardware = hardware
        self.checker = Checker(datasets)

    def from_settings(self, settings: dict[str, Any]) -> Setup:
        """The setup for plain dotted settings, such as those of a stored plan's cell."""
        return self.resolve(as_layer(dotted(as_written(settings), Origin("the settings"))))

    def resolve(self, given: Layer, base: Layer | None = None) -> Setup:
        """The setup of one cell.

        `base` is the part of `given` that every cell of its sweep has; by default all of it.
        """
        kinds = looked_up(given["method"], components) if "method" in given else components("vanilla")
        cell = Merged(self.checker, given, [kind for kind in kinds if not issubclass(kind, Finder)])
        root: RootSettings = cell.use("", RootSettings)
        data = self._data(cell)
        if data.settings.root and "dataset" not in given:
            raise cell.error("data.root", "say what lies there with dataset, such as folder or table")
        parts = [_part(cell, kind) for kind in kinds]
        finder = parts.pop(1) if parts[1:] and issubclass(parts[1].kind, Finder) else None
        in_training = (part for part in parts[1:] if part.kind is not Thresholds)
        addons = tuple(part for part in in_training if not part.kind.is_inert(part.settings))
        acting = [part.kind for part in (parts[0], *addons)]
        is_alone = issubclass(parts[0].kind, Estimator) and not finder
        if is_alone and not (_is_frozen(cell) and parts[0].kind.takes_stored_features()):
            root = root.model_copy(update={"model": "linear", "init": "scratch"})  # no model is looked up for nothing
        from_encoder = root.init == "encoder"
        model = (
            cell.peek("encoder", EncoderSettings).architecture if from_encoder and "model" not in given else root.model
        )
        backbone = self._backbone(cell, "model", model, with_settings=True)
        init = self._init(cell, root.init, backbone)
        hardware = self._hardware_for(cell, backbone, data.settings.size)
        spec = TrialSpec(
            parts[0], addons, backbone, self._train(cell, init), cell.peek("views", ViewSettings), root.select, hardware
        )
        if finder:
            recipe = self._finder_train(cell, given if base is None else base, finder, init)
            spec = replace(spec, finder=finder, finder_train=recipe)
            if refusal := finder.kind.refusal(finder.settings, spec.finder_trial()):
                raise cell.error("method", refusal)
        kind = spec.method.kind
        if init != "scratch" and spec.train.steps == 0 and is_built_in(kind) and kind.trains and not is_alone:
            raise cell.error(
                "train.steps",
                f"init: {init} gives only a backbone, so with no steps a random head would be scored. "
                "Set train.freeze: backbone to fit a head alone, or make a trained model a row with an Estimator",
            )
        for part in spec.parts:
            if refusal := part.kind.refusal(part.settings, spec):
                raise cell.error("method", refusal)
        if spec.uses_views:
            cell.use("views", ViewSettings)
        pool = self._pool(cell) if spec.uses_pool else None
        encoder = None
        if from_encoder or (pool and needs_scores(pool, acting)):
            encoder = self._encoder(cell, data, backbone if from_encoder else None)
        opened = self._open(cell) if pool or (encoder and encoder.simclr) else None
        method = "+".join(kind.name for kind in kinds)
        cell.used |= {"method": method, "dataset": data.dataset, "model": backbone.name, "init": init}
        cell.used |= {"device": hardware.device, "precision": hardware.precision}
        used = {key: value for key, value in cell.used.items() if value is not None or key in given}
        if is_alone:
            used = _used_by_estimator(used, backbone, on_features=init != "scratch")
        resources = cell.peek("resources", ResourceSettings)
        return Setup(method, spec, data, init, opened, pool, encoder, resources, used, cell.given_values() | used)

    def _hardware_for(self, cell: Merged, backbone: Backbone, size: int) -> Hardware:
        root: RootSettings = cell.peek("", RootSettings)
        is_large = root.precision == "auto" and backbone.is_large(size)
        return self._hardware(root.device, AUTO_FOR_LARGE_MODELS if is_large else root.precision)

    def _data(self, cell: Merged) -> DataChoice:
        rho, settings = cell.peek("", RootSettings).rho, cell.use("data", DATASETS[cell.dataset].Settings)
        return self.checker.interned((cell.dataset, rho, id(settings)), lambda: DataChoice(cell.dataset, rho, settings))

    def _backbone(self, cell: Merged, key: str, name: str, with_settings: bool) -> Backbone:
        if name in BACKBONES:
            kind = BACKBONES[name]
            settings = (
                cell.use(name, kind.Settings)
                if with_settings
                else self.checker.section(name, kind.Settings, ()).settings
            )
            return self.checker.interned((kind, id(settings)), lambda: kind(settings))
        hf = cell.use("hf", HfSettings) if name.startswith(PREFIX) and with_settings else None
        try:
            if hf:
                return self.checker.interned((name, id(hf)), lambda: HfBackbone(hf, name))
            return self.checker.interned(("timm", name), lambda: timm_backbone(name))
        except InputError as error:
            raise cell.error(key, str(error)) from None

    def _init(self, cell: Merged, init: str, backbone: Backbone) -> str:
        if init == "scratch" and "init" not in cell.given and _is_frozen(cell) and backbone.has_pretrained_weights:
            return "pretrained"  # whatever the data set's recipe, nobody means to freeze random weights
        if init != "pretrained" or backbone.has_pretrained_weights:
            return init
        if "init" in cell.given:
            raise cell.error("init", f"{backbone.name} has no published weights. Accepted: scratch, encoder")
        return "scratch"

    def _train(self, cell: Merged, init: str) -> TrainSettings:
        # A recipe that names these initial weights was published with its own statistics, as BAR's was.
        recipe = DATASETS[cell.dataset].defaults(cell.plain)
        if init not in ("scratch", recipe.get("init")) and "train.normalize" not in cell.given:
            cell.put(self.checker.default("train.normalize", "weights"))
        if init != "scratch" and _is_frozen(cell):
            for key in _PROBE.keys() - cell.given.keys() - ({"train.lr"} if "train.freeze" in recipe else set()):
                cell.put(self.checker.default(key, _PROBE[key]))
        train = cell.use("train", TrainSettings)
        cell.require_one_rival("train.steps")
        if train.normalize == "weights" and init == "scratch":
            raise cell.error("train.normalize", "with init: scratch there are no weights to take statistics from")
        return train

    def _finder_train(self, cell: Merged, base: Layer, finder: Part, init: str) -> TrainSettings:
        keys = {f"train.{name}": f"finder.{name}" for name in FinderRecipe.model_fields}
        own = {key: cell.given[name] for key, name in keys.items() if name in cell.given}
        renamed = {
            key: self.checker.interned((key, given), partial(replace, given, key=key))
            for key, given in own.items()
            if given.written is not None
        }
        layer = {key: given for key, given in cell.given.items() if not _is_about_optimising(key)}
        layer |= {key: given for key, given in base.items() if _is_about_optimising(key)} | renamed
        train = self._train(Merged(self.checker, layer, [finder.kind]), init)
        cell.used |= {f"finder.{name}": getattr(train, name) for name in FinderRecipe.model_fields}
        return train

    def _pool(self, cell: Merged) -> PoolSettings | None:
        pool: PoolSettings = cell.peek("orbis", PoolSettings)
        cell.used["orbis.pool"] = pool.pool
        if pool.pool in ("relevant", "random"):
            cell.use("orbis", PoolSettings)
            cell.require_one_rival("orbis.tau")
            if pool.tau is not None and pool.per_class:
                raise cell.error("orbis.per_class", "it splits orbis.top_k, and this cell selects by orbis.tau")
        return None if pool.pool == "none" else pool

    def _open(self, cell: Merged) -> OpenSettings:
        settings = cell.use("open", OpenSettings)
        if settings.root is None and not DATASETS[cell.dataset].has_open_set:
            raise cell.error(
                "init" if cell.peek("", RootSettings).init == "encoder" else "method",
                f"this needs an open set, and {cell.dataset} has none of its own. "
                "Set open.root to a folder of images or a list file",
            )
        return settings

    def _encoder(self, cell: Merged, data: DataChoice, initialised: Backbone | None) -> EncoderChoice:
        settings: EncoderSettings = cell.use("encoder", EncoderSettings)
        trained, architecture = settings.name == "simclr", settings.architecture
        named_by = "encoder.model" if trained or settings.is_file else "encoder.name"
        backbone = initialised or self._backbone(cell, named_by, architecture, with_settings=False)
        if backbone.name != architecture:
            raise cell.error("model", f"init: encoder needs the encoder's architecture, which is {architecture}")
        sizes = (settings.side, data.settings.size)
        if initialised and trained and len({backbone.cost(InputShape.of(size)).parameters for size in sizes}) > 1:
            raise cell.error("init", f"the weights of {architecture} fit one size, so encoder.size must be {sizes[1]}")
        if named_by == "encoder.name" and not backbone.has_pretrained_weights:
            raise cell.error(named_by, "it has no published weights. To train one, set it to simclr with encoder.model")
        cell.used |= {"encoder.size": settings.side, "encoder.model": architecture}
        simclr = None
        unseen: tuple[DataChoice, ...] = ()
        if trained:
            simclr = cell.use("encoder", SimclrSettings)
            cell.require_one_rival("encoder.steps")
            unseen = tuple(self._excluded(cell))
        hardware = self._hardware_for(cell, backbone, settings.side)
        key = (id(settings), backbone, hardware, id(simclr), unseen)
        return self.checker.interned(key, lambda: EncoderChoice(settings, backbone, hardware, simclr, unseen))

    def _excluded(self, cell: Merged) -> list[DataChoice]:
        if not (given := cell.merged.get("encoder.exclude")):
            return []
        layers = self.checker.interned(given, lambda: [as_layer(dotted(each, given.origin)) for each in given.value])
        return [self._data(Merged(self.checker, layer, ())) for layer in layers]


def _part(cell: Merged, kind: Any) -> Part:
    """A component with its settings in this cell."""
    settings = cell.use(kind.name, kind.Settings)
    if kind is Command:
        values = cell.use(COMMAND_VALUES, CommandValues).model_dump()
        written = cell.given.get("command.run")
        folder = settings.folder or (written.origin.absolute(".") if written else None)
        settings = settings.model_copy(update={"values": values, "folder": folder})
        cell.used["command.folder"] = folder
        del cell.used[COMMAND_VALUES]
    return Part(kind.for_settings(settings) if issubclass(kind, Estimator) else kind, settings)


def _used_by_estimator(used: dict[str, Any], backbone: Backbone, on_features: bool) -> dict[str, Any]:
    """The settings that act on an estimator without a finder: of our loop's, only those that make its features."""
    idle = {key for key in used if key.startswith("train.")}
    if on_features:
        idle = set(filter(_is_about_optimising, idle))
    else:
        idle |= {"model", "init", "precision", *(key for key in used if key.startswith(f"{backbone.name}."))}
    return {key: value for key, value in used.items() if key not in idle}


def _is_about_optimising(key: str) -> bool:
    """The rest of the recipe says what the network is and what it is given, in which a finder follows its cell."""
    followed = ("train.freeze", "train.head", "train.normalize", "train.augment", "train.mirror", "train.min_area")
    return key.startswith("train.") and key not in followed


def _is_frozen(cell: Merged) -> bool:
    return "train.freeze" in cell.merged and cell.merged["train.freeze"].value in ("backbone", True)
