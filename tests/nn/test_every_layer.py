"""What must hold for each layer and loss."""

import copy
import pickle

import numpy as np
import pytest

import tinygrad_nn as tg
from tests.nn.cases import LAYERS, LOSSES, NOT_SMOOTH, OURS, each, losses, score, tracked
from tinygrad_nn import Tensor, nn
from tinygrad_nn.arrays import leaves, map_nested

ALL = LAYERS + losses("mean") + OURS + NOT_SMOOTH


@pytest.fixture(autouse=True)
def seed():
    tg.manual_seed(0)


def values(module, *inputs):
    tg.manual_seed(1)
    return [output.numpy() for output in leaves(module(*inputs))]


def test_each_public_layer_has_a_case():
    others = {"Module", "Loss", "Sequential", "ModuleList", "ModuleDict"}
    public = {
        name
        for name in nn.__all__
        if isinstance(kind := getattr(nn, name), type) and issubclass(kind, nn.Module)
    }
    assert public - others == {case.kind for case in ALL}


@each(LAYERS + LOSSES + OURS)
def test_first_and_second_derivatives_match_finite_differences(case):
    module, inputs = case.build(nn).astype(np.float64), tracked(case.inputs(), Tensor)
    variables = [x for x in leaves(inputs) if x.requires_grad] + list(module.parameters())
    starts, rng = [x.numpy() for x in variables], np.random.default_rng(1)
    directions = [rng.normal(size=x.shape) for x in variables]
    if getattr(module, "padding_idx", None) is not None:
        directions[0][module.padding_idx] = 0  # that row is held fixed on purpose

    def slope():
        total = sum((x.grad * direction).sum() for x, direction in zip(variables, directions))
        for x in variables:
            x.grad = None
        return total

    def along(distance):
        for x, start, direction in zip(variables, starts, directions):
            x.data = start + distance * direction
        value = np.sin(score(module(*inputs)) / 4)
        value.backward(create_graph=True)
        return value, slope()

    (low, low_slope), (high, high_slope), (_, first) = along(-1e-6), along(1e-6), along(0)
    first.backward()
    assert first.item() == pytest.approx((high - low).item() / 2e-6, rel=1e-5, abs=1e-7)
    assert slope().item() == pytest.approx((high_slope - low_slope).item() / 2e-6, rel=1e-5, abs=1e-7)


@each(ALL)
def test_float32_stays_float32_even_with_numpy_numbers_as_settings(case):
    case = copy.copy(case)
    case.args, case.kwargs = map_nested(
        lambda x: np.array(x)[()] if type(x) in (int, float) else x, (case.args, case.kwargs)
    )
    module = case.build(nn)
    before = {key: array.dtype for key, array in module.state_dict().items()}
    assert {output.dtype for output in leaves(module(*case.inputs(dtype=np.float32)))} == {
        np.dtype("float32")
    }
    assert {key: array.dtype for key, array in module.state_dict().items()} == before


@each(ALL)
def test_lists_and_any_memory_layout_give_the_same(case):
    def strided(array):
        spaced = np.stack([array, array], axis=-1)
        spaced.flags.writeable = False
        return spaced[..., 0]

    module, inputs = case.build(nn), case.inputs()
    for convert in np.ndarray.tolist, strided, lambda array: np.array(array, order="F"), Tensor:
        for got, expected in zip(values(module, *map_nested(convert, inputs)), values(module, *inputs)):
            np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6, strict=True)


@each([case for case in ALL if case.kind != "Embedding" and "Loss" not in case.kind])
def test_bytes_and_bools_are_converted(case):
    module = case.build(nn)
    for dtype in np.uint8, bool:
        inputs = map_nested(lambda x: (np.abs(x) * 90 % 256 * (x > 0)).astype(dtype), case.inputs())  # noqa: B023
        as_floats = map_nested(lambda x: x.astype(np.float64), inputs)
        for got, expected in zip(values(module, *inputs), values(module, *as_floats)):
            np.testing.assert_array_equal(got, expected)


@each(ALL)
def test_copies_compute_the_same_and_share_nothing(case):
    module = case.build(nn)
    expected = values(module, *case.inputs())
    for twin in copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        assert repr(twin) == repr(module)
        assert all(type(x) is nn.Parameter and x.requires_grad for x in twin.parameters())
        assert not {*twin.parameters(), *twin.buffers()} & {*module.parameters(), *module.buffers()}
        np.testing.assert_equal(twin.state_dict(), module.state_dict())
        np.testing.assert_equal(values(twin, *case.inputs()), expected)


@each([case for case in LAYERS if case.build(nn).state_dict()])
def test_reset_parameters_gives_a_new_layer_in_the_same_parameters(case):
    module = case.build(nn)
    held = list(module.parameters())
    module.load_state_dict({key: array + 1 for key, array in module.state_dict().items()})
    tg.manual_seed(5)
    module.reset_parameters()
    tg.manual_seed(5)
    np.testing.assert_equal(module.state_dict(), case.build(nn).state_dict())
    assert all(a is b for a, b in zip(held, module.parameters()))
