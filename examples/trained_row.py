"""An already trained text classifier from Transformers as a row. It has no `fit`, so all seeds share one trial."""

import numpy as np

from orbis_ray.plugin import Estimator, Settings


class TrainedSettings(Settings):
    model: str = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    """A name on the Hugging Face Hub, or a folder. Its labels must be the data's classes, in any case."""


class Trained(Estimator):
    """A trained Transformers classifier."""

    name = "trained"
    Settings = TrainedSettings
    input_kinds = ("text",)

    def predict(self, inputs: list[str]) -> np.ndarray:
        from transformers import pipeline

        classify = pipeline("text-classification", self.settings.model, device=self.device, top_k=None)
        answers = classify(inputs, truncation=True, batch_size=16)
        by_label = [{each["label"].lower(): each["score"] for each in answer} for answer in answers]
        return np.array([[scores[name.lower()] for name in self.classes] for scores in by_label])
