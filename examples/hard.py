"""A method in two stages: train briefly, then train afresh and draw that first model's mistakes more often."""

from orbis_ray.plugin import Context, Method, Positive, Settings, TrialSpec, Vanilla


class HardSettings(Settings):
    weight: Positive = 20.0
    """How many times as often a mistake is drawn."""


class Hard(Method):
    name = "hard"  # for `method: hard` and `hard.weight`
    Settings = HardSettings
    input_kinds = ("image", "text", "vector")

    @classmethod
    def earlier(cls, settings: HardSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        return {"first": spec.with_method(Vanilla).with_train(steps=50, epochs=None)}

    def __init__(self, context: Context, settings: HardSettings) -> None:
        super().__init__(context, settings)
        logits = context.predict(context.earlier_network("first"), context.data.inputs)
        self.wrong = logits.argmax(1).cpu().numpy() != context.data.labels.label

    def sampling_weights(self):
        return 1 + (self.settings.weight - 1) * self.wrong
