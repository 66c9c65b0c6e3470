"""The categorical likelihood over softmax(f)."""

from torch import Tensor

from sksgld._model.batches import Batch
from sksgld._model.likelihoods.base import Hyper, Likelihood


class Categorical(Likelihood):
    """Targets are one-hot, (class, row)."""

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = n_classes
        # With more classes a logit has more rivals to stand out from.
        self.output_gain = min(2 * n_classes**2, 200)

    def log_density(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> Tensor:
        return (outputs.log_softmax(1) * targets).sum(1)

    def gradient(self, outputs: Tensor, batch: Batch, hyper: Hyper) -> Tensor:
        return outputs.softmax(1).sub_(batch.targets).mul_(batch.weights)

    def misfit(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return -self.log_density(outputs, targets, {})

    def summary(self, outputs: Tensor, targets: Tensor, hyper: Hyper) -> tuple[Tensor, Tensor]:
        # Not the label's own probability, which often rounds to 1 in every draw.
        wrong = (outputs.softmax(1) * (1 - targets)).sum(1, keepdim=True)
        return wrong, wrong * (1 - wrong)
