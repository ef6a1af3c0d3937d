"""The gradient methods for one input of a torch network of any size."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.pacing import checkpoint
from whyserve.gradients.autograd.grad_cam import class_map
from whyserve.gradients.autograd.rescale import Rescale
from whyserve.gradients.autograd.tensors import as_array, gradient_of
from whyserve.gradients.backend import Backend, Contributions, Rule, integrate

_INPUT_VALUES = 200_000  # in one pass, whose activations are all kept


@dataclass(frozen=True, eq=False)
class AutogradBackend(Backend):
    forward: Callable[[Tensor], Tensor]  # from (batch, *input.shape) to (batch, outputs)
    input: Tensor
    baselines: Iterable[Tensor]  # each shaped like the input, and read once
    count: Callable[[int], None]  # is told how many inputs go through the network
    crowding: int = 1  # above 1, the steps of a path lie closer together near its baseline

    def deeplift(self, outputs: Ints, rule: Rule = "rescale") -> Contributions:
        assert rule == "rescale"
        return self._over_baselines(outputs, self._rescale)

    def integrated_gradients(self, outputs: Ints, steps: int) -> Contributions:
        return self._over_baselines(outputs, partial(self._mean_gradient, steps=steps))

    def grad_cam(self, outputs: Ints) -> Contributions:
        self.count(outputs.size)
        maps = [class_map(self.forward, self.input, output) for output in outputs[0].tolist()]
        return Contributions(as_array(torch.cat(maps))[None], None)

    def score_mixes(self, baseline: Tensor, kept: Iterable[Bools]) -> Floats:
        """Outputs (count, outputs) for the input where a mask is true, and else the baseline."""
        masks = (torch.tensor(mask, device=baseline.device) for mask in kept)
        with torch.no_grad():
            scores = [self.forward(self.input.where(mask, baseline)[None]) for mask in masks]
        self.count(len(scores))
        return as_array(torch.cat(scores))

    def operations(self) -> int:
        """The multiply-adds of one forward pass."""
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            self.forward(self.input[None])
        return counter.get_total_flops() // 2

    def _over_baselines(
        self, outputs: Ints, multipliers_of: Callable[[Tensor, int], tuple[Tensor, Tensor]]
    ) -> Contributions:
        """`multipliers_of(baseline, output)` also gives that output at the baseline."""
        totals, base_values = np.zeros((outputs.size, *self.input.shape)), []
        for baseline in self.baselines:
            for k, output in enumerate(outputs[0].tolist()):
                checkpoint()
                with torch.enable_grad():
                    multipliers, base_value = multipliers_of(baseline, output)
                totals[k] += as_array(multipliers * (self.input - baseline))
                base_values.append(base_value.item())
        by_baseline = np.reshape(base_values, (-1, *outputs.shape))
        return Contributions(totals[None] / len(by_baseline), by_baseline.mean(axis=0))

    def _rescale(self, baseline: Tensor, output: int) -> tuple[Tensor, Tensor]:
        self.count(2)
        input, baseline = (x[None].clone().requires_grad_() for x in (self.input, baseline))
        with Rescale() as rules:  # no checkpoint in here: other work must not run under the rules
            base_value = self.forward(baseline)[0, output].detach()
            rules.replay()
            score = self.forward(input)[0, output]
        return gradient_of(score, input)[0], base_value

    def _mean_gradient(self, baseline: Tensor, output: int, steps: int) -> tuple[Tensor, Tensor]:
        self.count(steps)
        change = self.input - baseline

        def weighted_sum(points: Floats, weights: Floats) -> Tensor:
            weights = weights * self.crowding * points ** (self.crowding - 1)
            points = points**self.crowding
            along = change.new_tensor(points).view(-1, *[1] * change.ndim)
            path = (baseline + along * change).requires_grad_()
            total = self.forward(path)[:, output] @ change.new_tensor(weights)
            return gradient_of(total, path).sum(dim=0)

        gradient = integrate(weighted_sum, steps, max(1, _INPUT_VALUES // change.numel()))
        with torch.no_grad():
            return gradient, self.forward(baseline[None])[0, output]
