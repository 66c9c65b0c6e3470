"""`sksgld.torch`."""

import copy
import pickle
from unittest import mock

import pytest
import torch
from helpers import NOISE, PRIOR_SCALE, assert_recovers, linear_problem, shifted
from sklearn.exceptions import ConvergenceWarning
from torch import nn
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

from sksgld.torch import (
    SGLDOptimizer,
    collect_posterior_samples,
    predict_with_samples,
    predict_with_samples_uq,
)
from sksgld.torch._sample import count_rows


def gaussian_loss(outputs, y):
    return (outputs[:, 0] - y).square().mean() / (2 * NOISE**2)


def assert_samples_linear_regression(n_rows, n_steps, **options):
    X, y, X_test, *exact = (torch.tensor(a) for a in linear_problem(n_rows))
    torch.manual_seed(shifted(0))
    model, batches = nn.Linear(3, 1).double(), list(zip(X.chunk(2), y.chunk(2), strict=True))
    # The largest curvature is 1.6 n_rows / NOISE², so this step inflates a deviation by 5% at most.
    lr = 0.12 * NOISE**2 / n_rows
    samples = collect_posterior_samples(
        model,
        batches,
        n_steps,
        lr,
        PRIOR_SCALE**-2,
        0.1,
        gaussian_loss,
        thin=5,
        seed=shifted(0),
        **options,
    )
    mean, variance = predict_with_samples(model, samples, X_test, apply_softmax=False)
    assert_recovers(mean[:, 0].numpy(), variance[:, 0].numpy(), *(a.numpy() for a in exact))


@pytest.mark.thorough
@pytest.mark.parametrize("n_rows", [100, pytest.param(1600, marks=pytest.mark.slow)])
def test_bayesian_linear_regression(n_rows):
    assert_samples_linear_regression(n_rows, 25_000)


def test_it_fails_without_the_number_of_rows():
    with pytest.raises(AssertionError):
        assert_samples_linear_regression(100, 1000, n_data=1)


@pytest.fixture
def problem():
    torch.manual_seed(shifted(0))
    x = torch.randn(50, 4)
    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 3))
    return model, DataLoader(TensorDataset(x, x[:, :3].argmax(1)), 16, shuffle=True), x


def test_a_seed_fixes_the_run_and_a_summed_loss_is_the_same(problem):
    model, loader, _ = problem
    before = torch.get_rng_state()
    first, second = (
        collect_posterior_samples(
            copy.deepcopy(model), loader, 50, thin=4, seed=shifted(1), **options
        )
        for options in ({}, {"loss_fn": nn.CrossEntropyLoss(reduction="sum"), "n_data": 50})
    )
    assert len(first) == 10
    torch.testing.assert_close(first, second)
    assert torch.equal(before, torch.get_rng_state())


def test_prediction_leaves_the_model_alone(problem):
    model, loader, x = problem
    samples = collect_posterior_samples(model, loader, 40, 1e-3)[:20]
    model[0].eval()
    weights = copy.deepcopy(model.state_dict())
    uq = predict_with_samples_uq(model, samples, x)
    torch.testing.assert_close(model.state_dict(), weights)
    assert [layer.training for layer in model] == [False, True, True]
    each = []
    for sample in samples:
        model.load_state_dict(sample)
        each.append(model.eval()(x).softmax(1))
    each = torch.stack(each)
    torch.testing.assert_close((uq.probs, uq.probs_var), (each.mean(0), each.var(0, correction=0)))
    assert uq.aleatoric_var is None
    assert torch.equal(uq.total_var, uq.epistemic_var)
    assert uq.metadata["num_samples"] == 20
    assert predict_with_samples_uq(model, samples, x, apply_softmax=False).probs is None


def test_refusals(problem):
    model, loader, x = problem
    with pytest.raises(ValueError, match="lr=10 is too large"):
        collect_posterior_samples(model, loader, 100, 10)
    with pytest.raises(ValueError, match="BatchNorm1d"):
        collect_posterior_samples(nn.BatchNorm1d(4), loader)
    with pytest.raises(ValueError, match="Pass n_data"):
        collect_posterior_samples(model, iter(loader))
    with pytest.raises(ValueError, match="does not fit"):
        predict_with_samples(model, [{}], x)
    with pytest.raises(ValueError, match="lr must"):
        SGLDOptimizer(model.parameters(), -1)


def test_a_finite_blow_up_is_a_divergence():
    batches = [(torch.ones(100, 1), torch.ones(100, 1))]
    with pytest.raises(ValueError, match="diverged"):
        collect_posterior_samples(nn.Linear(1, 1), batches, 30, 0.01, loss_fn=nn.MSELoss())


def test_rows_are_counted_through_samplers(problem):
    rows = problem[1].dataset
    assert count_rows(DataLoader(rows, 4, sampler=range(10))) == 10
    assert count_rows(DataLoader(rows, 4, sampler=SubsetRandomSampler([1, 2, 3]))) == 3
    assert count_rows(DataLoader(rows, batch_sampler=[[0, 1], [2, 3, 4]])) == 5
    with pytest.raises(ValueError, match="Pass n_data"):
        count_rows(DataLoader(rows, batch_size=None))


def test_an_interrupt_keeps_the_draws_even_under_inference_mode(problem):
    def batches():
        yield from problem[1]
        raise KeyboardInterrupt

    with torch.inference_mode(), pytest.warns(ConvergenceWarning, match="interrupted"):
        assert len(collect_posterior_samples(problem[0], batches(), burn_in=1, n_data=50)) == 3


def test_groups_closures_and_schedulers():
    moving, still = (nn.Parameter(torch.ones(200_000)) for _ in range(2))
    groups = [{"params": [moving], "weight_decay": 2.0}, {"params": [still], "lr": 0.0}]
    optimizer = SGLDOptimizer(groups, 0.04, n_data=3, seed=shifted(0))
    torch.optim.lr_scheduler.ConstantLR(optimizer, factor=0.5)

    def closure():
        (loss := (moving + still).sum()).backward()
        return loss

    assert optimizer.step(closure) == 400_000
    assert (moving.mean().item(), moving.var().item()) == pytest.approx((0.9, 0.04), abs=0.002)
    assert (still == 1).all()


def test_a_state_dict_resumes_the_chain_exactly():
    def step(optimizer):
        (weight,) = optimizer.param_groups[0]["params"]
        weight.grad = torch.ones(3)
        optimizer.step()
        return weight.detach().clone()

    first = SGLDOptimizer([nn.Parameter(torch.zeros(3))], 0.1)
    resumed = SGLDOptimizer([nn.Parameter(step(first))])
    resumed.load_state_dict(first.state_dict())
    copied = copy.deepcopy(first)
    assert step(first).tolist() == step(resumed).tolist() == step(copied).tolist()


def test_the_generator_of_an_absent_device_is_kept_until_it_is_used():
    """A CPU generator stands in for the device's."""
    stand_in = torch.Generator().manual_seed(shifted(7))
    optimizer = SGLDOptimizer([nn.Parameter(torch.zeros(3))])
    saved = optimizer.state_dict()
    saved["random"]["generators"]["mps:0"] = stand_in.get_state()
    optimizer.load_state_dict(saved)
    optimizer = pickle.loads(pickle.dumps(optimizer))
    torch.testing.assert_close(optimizer.state_dict()["random"], saved["random"])
    with mock.patch("torch.Generator", return_value=torch.Generator()):
        restored = optimizer._generator("mps:0")
    assert torch.equal(torch.rand(3, generator=restored), torch.rand(3, generator=stand_in))
    assert torch.equal(
        optimizer.state_dict()["random"]["generators"]["mps:0"], stand_in.get_state()
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_parameters_are_refused(dtype, problem):
    model, loader, x = problem
    message, narrow = f"{dtype}.*float32", copy.deepcopy(model).to(dtype)
    with pytest.raises(TypeError, match=message):
        SGLDOptimizer(narrow.parameters())
    with pytest.raises(TypeError, match=message):
        collect_posterior_samples(narrow, loader)
    assert predict_with_samples(narrow, [narrow.state_dict()], x.to(dtype))[0].dtype == dtype
    optimizer = SGLDOptimizer(model.parameters())
    with pytest.raises(TypeError, match=message):
        optimizer.add_param_group({"params": narrow.parameters()})
    assert len(optimizer.param_groups) == 1
    model(x).sum().backward()
    model[2].to(dtype)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(TypeError, match=message):
        optimizer.step()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_frozen_16_bit_layers_are_accepted(problem):
    model, loader, x = problem
    model[0].bfloat16().requires_grad_(False)
    with torch.autocast("cpu", cache_enabled=False):
        samples = collect_posterior_samples(model, loader, 10, 1e-3)
        assert predict_with_samples(model, samples, x)[1].max() > 0


class Reader(nn.Module):
    """A recurrent layer, which holds a second reference to each of its weights."""

    def __init__(self):
        super().__init__()
        self.rnn, self.dropout = nn.LSTM(1, 3, batch_first=True), nn.Dropout()

    def forward(self, x):
        return self.dropout(self.rnn(x[:, :, None])[0][:, -1])


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "wrap",
    [
        nn.DataParallel,
        torch.jit.script,
        lambda model: torch.jit.trace(model.eval(), torch.ones(2, 4)),
        lambda model: nn.DataParallel(torch.jit.script(model)),
        lambda model: nn.Sequential(torch.jit.script(model)),
    ],
)
def test_wrapped_models_predict_as_plain_ones(wrap, problem):
    _, loader, x = problem
    plain = Reader()
    wrapped = wrap(copy.deepcopy(plain))
    draws, samples = (
        collect_posterior_samples(model, loader, 6, 1e-2, seed=shifted(0))
        for model in (plain, wrapped)
    )
    weights, mode = copy.deepcopy(wrapped.state_dict()), wrapped.training
    torch.testing.assert_close(
        predict_with_samples(wrapped, samples[:3], x), predict_with_samples(plain, draws[:3], x)
    )
    torch.testing.assert_close(wrapped.state_dict(), weights, rtol=0, atol=0)
    assert wrapped.training == mode
