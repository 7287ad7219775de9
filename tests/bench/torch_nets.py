"""The nets of psctl's benchmark jobs, as psctl-models(7) and psctl-sequences(7) define them.

Each takes a table row for every id of a batch, and then the batch's other inputs. It returns a
logit for each example and head.
"""

import itertools

import torch
from torch import Tensor, nn
from torch_batches import COUNTS, IDS

WIDTH = 10  # A scalar and a vector of 9.
INPUTS = IDS * WIDTH + COUNTS


def mlp(*widths: int) -> nn.Sequential:
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def joined(rows: Tensor, counts: Tensor) -> Tensor:
    return torch.cat([rows.view(-1, IDS * WIDTH), counts], 1)


class Net(nn.Module):  # type: ignore[misc]
    row_width = WIDTH
    initial_range = 1e-3
    onednn = False

    def initialize(self, labels: Tensor) -> None:
        """Starts as psctl does. With PyTorch's own initial values, din's AUC is 0.017 lower."""
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
                if layer.bias is not None:
                    nn.init.constant_(layer.bias, 0.01)
        self.output.bias.data.copy_(labels.mean(0).logit())

    def run(self, layers: nn.Module, x: Tensor) -> Tensor:
        """Dense fp32 tensors are multiplied by MKL, which is slower than oneDNN on AMD's cores."""
        return layers(x.to_mkldnn()).to_dense() if self.onednn else layers(x)


class Dnn(Net):
    def __init__(self, hidden: list[int]) -> None:
        super().__init__()
        self.hidden = mlp(INPUTS, *hidden)
        self.output = nn.Linear(hidden[-1], 1)

    def forward(self, rows: Tensor, counts: Tensor) -> Tensor:
        return self.output(self.run(self.hidden, joined(rows, counts)))


class DcnV2(Dnn):
    def __init__(self, hidden: list[int]) -> None:
        super().__init__(hidden)
        self.cross = nn.ModuleList(nn.Linear(INPUTS, INPUTS) for _ in range(2))

    def forward(self, rows: Tensor, counts: Tensor) -> Tensor:
        x = y = joined(rows, counts)
        for layer in self.cross:
            y = torch.addcmul(y, x, self.run(layer, y))
        return self.output(self.run(self.hidden, y))


class Mmoe(Net):
    """The experts' first layers and the gates are one product, which is faster than six."""

    EXPERTS, HEADS = 4, 2

    def __init__(self, hidden: list[int]) -> None:
        super().__init__()
        self.parts = [hidden[0]] * self.EXPERTS + [self.HEADS * self.EXPERTS]
        self.first = nn.Linear(INPUTS, sum(self.parts))
        self.experts = nn.ModuleList(mlp(*hidden) for _ in range(self.EXPERTS))
        self.output = nn.Linear(hidden[-1], self.HEADS)

    def forward(self, rows: Tensor, counts: Tensor) -> Tensor:
        *units, gates = self.run(self.first, joined(rows, counts)).split(self.parts, 1)
        outputs = [expert(y.relu()) for expert, y in zip(self.experts, units, strict=True)]
        # A head's output layer is linear and its gate sums to 1, so the mix can come after it.
        logits = self.output(torch.stack(outputs))
        weights = gates.view(-1, self.EXPERTS, self.HEADS).transpose(0, 1).softmax(0)
        return (weights * logits).sum(0)


class Din(Net):
    """The histories' items are packed end to end, which is faster than padding them."""

    row_width = 9
    initial_range = 0.03
    SINGLES, LISTS, MAX_LENGTH, SCORE_UNITS = 3, 2, 50, 32

    def __init__(self, hidden: list[int]) -> None:
        super().__init__()
        item = self.LISTS * (self.row_width - 1)
        self.evidence = nn.Linear(3 * item, self.SCORE_UNITS)
        self.positions = nn.Parameter(torch.zeros(self.MAX_LENGTH, self.SCORE_UNITS))
        self.score = nn.Linear(self.SCORE_UNITS, 1, bias=False)
        self.hidden = mlp((self.SINGLES + self.LISTS) * self.row_width + 2 * item, *hidden)
        self.output = nn.Linear(hidden[-1], 1)

    def forward(self, rows: Tensor, lengths: Tensor, owners: Tensor, ages: Tensor) -> Tensor:
        def sums(values: Tensor) -> Tensor:
            return values.new_zeros(len(lengths), values.shape[1]).index_add(0, owners, values)

        singles, past = rows.split([self.SINGLES * len(lengths), self.LISTS * len(owners)])
        singles = singles.view(-1, self.SINGLES, self.row_width)
        past = past.view(-1, self.LISTS, self.row_width)
        target, k = singles[:, 1:, 1:].flatten(1), past[:, :, 1:].flatten(1)
        q = target.index_select(0, owners)
        units = self.evidence(torch.cat([k, q, k * q], 1)) + self.positions.index_select(0, ages)
        # The clamp keeps the softmax finite without a pass to find each history's highest score.
        weights = self.score(units.relu()).clamp(-30, 30).exp()
        summary = sums(weights * k) / sums(weights).clamp(min=1e-15)
        means = sums(past.flatten(1)) / lengths.clamp(min=1)[:, None]
        match = summary * target
        x = torch.cat([singles.flatten(1), means, summary, match], 1)
        return self.output(self.run(self.hidden, x)) + match.sum(1, keepdim=True)


NETS = {"dnn": Dnn, "dcn_v2": DcnV2, "mmoe": Mmoe, "din": Din}
