"""A plug-in that records each step, and dawdles for as long as a test wants its job to last."""

import os
import time

from orbis_ray.methods.vanilla import Vanilla

FIRST_SLOW_STEP = 10


class Dawdling(Vanilla):
    name = "dawdling"
    cost = 20  # which makes each trial worth a worker of its own

    def losses(self, batch):
        folder = os.environ["DAWDLE"]
        with open(f"{folder}/steps-{self.context.spec.seed}", "a") as steps:
            print(batch.step, file=steps)
        # Asking with os.path.exists would put the answer in the key.
        if batch.step >= FIRST_SLOW_STEP and os.access(f"{folder}/slowly", os.F_OK):
            time.sleep(1)
        return super().losses(batch)


class Failing(Vanilla):
    name = "failing"

    def losses(self, batch):
        raise ValueError("it always fails")
