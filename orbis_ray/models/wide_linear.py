"""A linear layer for flattened images, which is most of an MLP's cost."""

import torch
from torch import Tensor, nn

# MKL, which `nn.Linear` calls, leaves AVX-512 unused on AMD processors. Measured on an EPYC that has it, oneDNN takes
# 40% less time for this layer. On one with only AVX2, it made the MLP's step on 256 images of 28 px 19% slower.
_ONEDNN_PAYS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_FEWEST_INPUTS = 1 << 18
"""The values that a batch must have, or oneDNN's fixed cost outweighs the gain."""


class WideLinear(nn.Linear):
    """An `nn.Linear` that trains through oneDNN where that is faster."""

    def forward(self, inputs: Tensor) -> Tensor:
        is_large = self.training and inputs.is_cpu and inputs.numel() >= _FEWEST_INPUTS
        if _ONEDNN_PAYS and is_large and not torch.is_autocast_enabled("cpu"):
            return super().forward(inputs.to_mkldnn()).to_dense()
        return super().forward(inputs)
