"""Wrapped modules against PyTorch in f64, and what they refuse."""

import copy
import pickle
import random

import pytest
import torch
from torch import nn
from torch.nn import functional

from samebits import errors
from samebits.torch import SGD, AdamW, backward_over_shards, clip_grad_norm_, digest, reproducible

DEVICES = ["cpu", "cuda"][: 1 + torch.cuda.is_available()]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Lambda(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def assert_close(ours, theirs):
    assert (ours is None) == (theirs is None)
    if ours is not None:
        scale = max(float(theirs.detach().abs().max()), 1.0)
        torch.testing.assert_close(
            ours.detach().cpu().to(theirs.dtype), theirs.detach(), rtol=0, atol=2e-5 * scale
        )


def convolutional():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.ConvTranspose2d(8, 4, 2, 2), nn.GroupNorm(2, 4), nn.SiLU())


MODULES = {
    "convolutional": (convolutional, (4, 3, 10, 10)),
    "transformer": (
        lambda: nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True),
        (2, 5, 8),
    ),
    "recurrent": (lambda: Lambda(lambda self, x: self.cell(x)[0], cell=nn.LSTM(3, 4)), (5, 2, 3)),
    "shared_norm": (
        lambda: Lambda(
            lambda self, x: self.a(self.a(x) ** 3), a=nn.BatchNorm1d(3), unused=nn.Linear(1, 1)
        ),
        (9, 3),
    ),
    "straight_through": (lambda: Lambda(lambda _, x: x + (x.round() - x).detach()), (6,)),
    "weight_norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(3, 2)), (4, 3)),
    "plain_attribute": (
        lambda: Lambda(lambda self, x: x.relu_() * self.scale, scale=torch.tensor(3.0)),
        (4,),
    ),
    "padded_embedding": (
        lambda: Lambda(
            lambda self, x: self.table(torch.arange(4, device=x.device)) * x,
            table=nn.Embedding(4, 2, padding_idx=1),
        ),
        (2,),
    ),
    "uneven_pool": (lambda: nn.AdaptiveAvgPool2d((3, 4)), (2, 2, 7, 3)),
    "rms_norm": (lambda: nn.RMSNorm((2, 3), 1e-3), (4, 2, 3)),
    "mask": (lambda: Lambda(lambda _, x: x[x > 0].exp()), (9,)),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODULES)
def test_outputs_gradients_and_statistics_are_pytorch_s(name, device):
    make, shape = MODULES[name]
    module = make()
    theirs, ours = copy.deepcopy(module).double(), reproducible(module).to(device)
    for mode in (True, True, False):
        x = torch.randn(shape)
        inputs = [x.to(device, copy=True).requires_grad_(), x.double().requires_grad_()]
        outputs = [
            each.train(mode)(own.clone()) for each, own in zip((ours, theirs), inputs, strict=True)
        ]
        upstream = torch.randn(outputs[1].shape)
        for output in outputs:
            output.backward(upstream.to(output))
        assert_close(*outputs)
        for a, b in zip(
            [inputs[0], *ours.parameters()], [inputs[1], *theirs.parameters()], strict=True
        ):
            assert_close(a.grad, b.grad)
        assert list(ours.state_dict()) == list(theirs.state_dict())
        for a, b in zip(module.state_dict().values(), theirs.state_dict().values(), strict=True):
            assert_close(a, b)


def test_nested_arguments_several_results_and_changed_settings():
    def forward(self, pair, *, shift):
        return {
            "sum": pair[0] * self.factor + shift,
            "best": pair[1].argmax(),
            "rows": pair[0].shape[0],
        }

    module = Lambda(forward, factor=2.0)
    wrapped, x = reproducible(module), torch.tensor([1.0, 5.0], requires_grad=True)
    found = wrapped((x, x), shift=1)
    assert (found["sum"].tolist(), found["best"].item(), found["rows"]) == ([3, 11], 1, 2)
    found["sum"].sum().backward(retain_graph=True)
    found["sum"].sum().backward()
    assert x.grad.tolist() == [4, 4]
    module.factor = 3.0
    with torch.inference_mode():
        assert wrapped((x, -x), shift=0)["sum"].tolist() == [3, 15]


def test_weights_are_shared_through_copies_and_nesting():
    module = nn.Linear(2, 1)
    wrapped, x = reproducible(module), torch.ones(2)
    wrapped(x)
    module.weight.data.fill_(2)
    wrapped.load_state_dict(module.state_dict() | {"bias": torch.ones(1)})
    for twin in (wrapped, copy.deepcopy(wrapped), pickle.loads(pickle.dumps(wrapped))):
        assert reproducible(nn.Sequential(twin))(x).item() == twin(x).item() == 5
        assert twin.in_features == 2 and twin.weight is twin.module.weight


def test_dropout_follows_the_seed_and_the_mode():
    wrapped, x = reproducible(nn.Dropout(0.25)), torch.ones(4000)
    torch.manual_seed(1)
    first, second = wrapped(x), wrapped(x)
    torch.manual_seed(1)
    assert wrapped(x).equal(first) and not first.equal(second)
    assert 900 < (first == 0).sum() < 1100 and wrapped.eval()(x).equal(x)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_channels_are_dropped_whole(axes):
    wrapped = reproducible(getattr(nn, f"Dropout{axes}d")(0.5))
    channels = wrapped(torch.ones(20, 20, *[2] * axes)).flatten(2)
    assert channels.amin(2).equal(channels.amax(2)) and channels.unique().tolist() == [0, 2]
    assert 150 < (channels[..., 0] == 0).sum() < 250


class Straight(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.round())
    backward = staticmethod(lambda _, upstream: upstream)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda _, x: x if x.sum() > 0 else -x, "__bool__"),
        (lambda _, x: x * torch.rand(()).item(), "item"),
        (lambda _, x: x * random.random(), "generator"),
        (lambda _, x: x.data, "data"),
        (lambda _, x: x * len(x[x > 0]), "len"),
        (lambda _, x: torch.lgamma(x), "lgamma"),
        (lambda self, x: self.total.add_(x.detach()), "writes to `total`"),
        (lambda self, x: setattr(self, "last", x * 2) or x, "assigns to `last`"),
        (lambda _, x: Straight.apply(x), "StraightBackward"),
        (lambda _, x: x * torch.no_grad()(torch.exp)(x), "no_grad"),
    ],
)
def test_what_a_graph_would_lose_is_refused_by_name(function, cause):
    module = Lambda(function, total=torch.zeros(3))
    with pytest.raises(errors.NotImplemented, match=cause):
        reproducible(module)(torch.ones(3, requires_grad=True)).sum().backward()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (SGD, {}),
        (SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        (AdamW, {"betas": (0.8, 0.9), "maximize": True}),
    ],
)
def test_optimisers_take_pytorch_s_steps_and_its_states(kind, options, device):
    start = [torch.randn(3, 2), torch.randn(())]
    ours = [nn.Parameter(own.to(device, copy=True)) for own in start]
    theirs = [nn.Parameter(own.double()) for own in start]
    optimiser, peer = (
        kind(ours, 0.1, **options),
        getattr(torch.optim, kind.__name__)(theirs, 0.1, **options),
    )
    for step in range(6):
        for a, b in zip(ours, theirs, strict=True):
            b.grad = None if (step, b.ndim) == (1, 0) else torch.randn(b.shape).double()
            a.grad = None if b.grad is None else b.grad.to(a)
        assert_close(clip_grad_norm_(ours, 1.5), nn.utils.clip_grad_norm_(theirs, 1.5))
        optimiser.step()
        peer.step()
        if step == 3:
            optimiser.load_state_dict(copy.deepcopy(peer.state_dict()))
    for a, b in zip(ours, theirs, strict=True):
        assert_close(a, b)
    with pytest.raises(errors.NotImplemented, match="amsgrad"):
        AdamW(ours, amsgrad=True)


def test_shards_give_the_mean_of_separate_passes():
    module, batches = convolutional(), torch.randn(3, 2, 3, 8, 8)
    twins = [copy.deepcopy(module).double() for _ in batches]
    for twin, batch in zip(twins, batches, strict=True):
        twin(batch.double()).square().mean().backward()
    model, mean_square = reproducible(module), reproducible(Lambda(lambda _, y: (y * y).mean()))
    backward_over_shards(model, lambda shard: mean_square(model(batches[shard])), shards=3, step=0)
    for own, *others in zip(*(each.parameters() for each in (module, *twins)), strict=True):
        assert_close(own.grad, sum(other.grad for other in others) / 3)
    for own, *others in zip(*(each.buffers() for each in (module, *twins)), strict=True):
        assert_close(own, sum(others) / 3)


def test_a_loss_has_one_digest_on_every_backend():
    logits, labels = torch.randn(5, 7, requires_grad=True), torch.randint(7, (5,))
    found = set()
    for backend in ("cpu", "threaded:3", "gpu"):
        loss = reproducible(nn.CrossEntropyLoss(label_smoothing=0.1), backend=backend)(
            logits, labels
        )
        found.add(digest(*torch.autograd.grad(loss, logits)))
    assert len(found) == 1
    assert_close(loss, functional.cross_entropy(logits.double(), labels, label_smoothing=0.1))


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("shape", [(4,), (5, 4), (2, 4, 3, 2)])
@pytest.mark.parametrize("is_soft", [False, True])
@pytest.mark.parametrize("weight", [None, torch.tensor([1.0, 2.0, 0.5, 3.0])])
def test_cross_entropy_with_smoothing(reduction, shape, is_soft, weight):
    axis = min(1, len(shape) - 1)
    logits, soft = torch.randn(shape), torch.randn(shape).softmax(axis)
    labels = soft.argmax(axis)
    labels.view(-1)[1::3] = -100
    criterion = nn.CrossEntropyLoss(weight, reduction=reduction, label_smoothing=0.2)
    inputs = [logits.clone().requires_grad_(), logits.double().requires_grad_()]
    ours = reproducible(criterion)(inputs[0], soft if is_soft else labels)
    theirs = criterion.double()(inputs[1], soft.double() if is_soft else labels)
    assert ours.shape == theirs.shape
    assert_close(ours, theirs)
    assert_close(
        *(torch.autograd.grad(y.sum(), x)[0] for y, x in zip((ours, theirs), inputs, strict=True))
    )
