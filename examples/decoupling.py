"""A plug-in: spectral decoupling (Pezeshki et al. 2021) as an add-on, which therefore joins any method."""

from orbis_ray.plugin import AddOn, Batch, NonNegative, Settings, Terms


class DecouplingSettings(Settings):
    strength: NonNegative = 0.01
    """The weight of the penalty."""


class Decoupling(AddOn):
    """Penalises large logits, so that an easy cue cannot starve the others of gradient."""

    name = "decoupling"  # for `method: vanilla+decoupling` and `decoupling.strength`
    Settings = DecouplingSettings
    handles_multi_label = True

    @classmethod
    def is_inert(cls, settings: DecouplingSettings) -> bool:
        return settings.strength == 0  # then the trial is the host's own, and is not trained twice

    def losses(self, batch: Batch) -> Terms:
        _features, logits = self.host.outputs(batch)
        return {"decoupling": self.settings.strength * logits.square().mean() / 2}
