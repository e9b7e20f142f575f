import copy
import pickle

import numpy as np
import pytest

import tinygrad_nn as tg
from tinygrad_nn import Tensor, nn, optim


class Scattered(nn.Module):
    def __init__(self, width=2):
        super().__init__()
        self.width = width
        self.stack = [nn.Linear(width, width, bias=False), (nn.Dropout(),)]
        self.named = {"gain": nn.Parameter(2.0), "head": nn.Linear(width, 1)}
        self.register_buffer("offset", 1.0)

    def forward(self, x):
        return self.named["head"](self.stack[1][0](self.stack[0](x))) * self.named["gain"] + self.offset


@pytest.fixture
def model():
    tg.manual_seed(0)
    return Scattered()


def train_once(model, optimizer):
    model.eval()([[1.0, 2.0]]).sum().backward()
    optimizer.step()


def test_parameters_are_found_in_lists_tuples_and_dicts(model):
    names = ["named.gain", "stack.0.weight", "named.head.weight", "named.head.bias"]
    assert [name for name, _ in model.named_parameters()] == names
    assert set(model.state_dict()) == {*names, "offset"}
    assert not model.eval().stack[1][0].training


def test_a_link_back_to_the_parent_does_no_harm(model):
    model.named["head"].parent = model
    assert len(list(model.parameters())) == 4
    assert "(parent): Scattered(...)" in repr(model)
    visited = []
    model.apply(visited.append)
    assert [type(module) for module in visited] == [nn.Linear, nn.Dropout, nn.Linear, Scattered]


def test_a_shared_weight_is_listed_once_saved_twice_and_stays_shared_in_copies():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    model[1].weight = model[0].weight
    assert len(list(model.parameters())) == 1
    assert list(model.state_dict()) == ["0.weight", "1.weight"]
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert twin[0].weight is twin[1].weight is not model[0].weight


@pytest.mark.parametrize("convert", [np.array, list, Tensor])
def test_assigning_values_keeps_the_parameter_that_the_optimiser_holds(convert):
    layer = nn.Linear(2, 1, bias=False)
    optimizer = optim.SGD(layer.parameters(), lr=1)
    layer.weight = convert([[5, 7]])
    train_once(layer, optimizer)
    np.testing.assert_array_equal(layer.weight.numpy(), np.float32([[4, 5]]), strict=True)
    with pytest.raises(ValueError, match=r"\(1, 2\).*\(2,\)"):
        layer.weight = convert([5, 7])


def test_assigning_loses_no_gradient_and_makes_no_untrained_bias():
    layer = nn.Linear.from_weights([1.0])
    with pytest.raises(TypeError, match=r'"weight" outside no_grad\(\) would lose'):
        layer.weight = layer.weight * 2
    with tg.no_grad():
        layer.weight = layer.weight * 2
    with pytest.raises(TypeError, match="made with no bias"):
        layer.bias = [5.0]
    layer.bias = nn.Parameter([5.0])
    assert layer([1]).item() == 7


def test_every_way_to_update_a_parameter_by_hand():
    layer = nn.Linear.from_weights([[4.0, 4.0]])
    p = layer.weight
    layer([1, 2]).sum().backward()
    p.grad *= 0.5
    p.data -= 2 * p.grad
    with tg.no_grad():
        layer.weight -= p.grad
    assert p.tolist() == [[2.5, 1]]
    p.data = np.zeros((1, 2))
    p.data[0] = 1
    assert layer.weight is p and p.requires_grad and layer([1, 2]).item() == 3


def test_a_state_dict_is_a_snapshot_both_ways(model):
    state = model.state_dict()
    before = copy.deepcopy(state)
    train_once(model, optim.SGD(model.parameters(), lr=1))
    np.testing.assert_equal(state, before)
    assert model.named["gain"].item() != 2
    model.load_state_dict(before)
    before["stack.0.weight"][:] = 9
    np.testing.assert_equal(model.state_dict(), state)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.pop("named.head.bias"), r"missing keys \['named.head.bias'\]"),
        (lambda state: state.update(extra=1), r"unexpected keys \['extra'\]"),
        (lambda state: state.update({"named.head.bias": [1, 2]}), r'"named.head.bias" has shape \(1,\)'),
    ],
)
def test_weights_that_do_not_fit_change_nothing(model, spoil, message):
    before, state = model.state_dict(), Scattered().state_dict()
    spoil(state)
    with pytest.raises(ValueError, match=message):
        model.load_state_dict(state)
    np.testing.assert_equal(model.state_dict(), before)


def test_loading_a_part_keeps_the_dtype(model):
    model.load_state_dict({"named.head.bias": [3], "extra": 0}, strict=False)
    np.testing.assert_array_equal(model.named["head"].bias.numpy(), np.float32([3]), strict=True)


def test_astype_converts_weights_gradients_and_statistics_but_not_counts():
    layer = nn.BatchNorm1d(1)
    layer([[1], [2]]).sum().backward()
    assert [str(array.dtype) for array in layer.astype(float).state_dict().values()] == ["float64"] * 4 + [
        "int64"
    ]
    assert layer.weight.grad.dtype == np.float64


def test_predict_leaves_modes_alone_and_gives_the_same_in_batches(model):
    model.named["head"].eval()
    X = np.arange(10).reshape(5, 2)
    whole = model.predict(X)
    np.testing.assert_allclose(model.predict(X, batch_size=2), whole, rtol=1e-6)
    assert type(whole) is np.ndarray and whole.flags.writeable
    assert [module.training for module in model.modules()] == [True, True, True, False]


def test_printing_shows_layers_settings_and_counts():
    model = nn.Sequential(nn.Conv2d(1, 200, 3, 2), Scattered(3).requires_grad_(False))
    assert str(model).splitlines() == [
        "Sequential(",
        "  (0): Conv2d(in_channels=1, out_channels=200, kernel_size=(3, 3), stride=(2, 2))"
        "  # 2,000 parameters",
        "  (1): Scattered(",
        "    width=3",
        "    (stack.0): Linear(in_features=3, out_features=3, bias=False)  # 9 parameters, 9 frozen",
        "    (stack.1.0): Dropout()",
        "    (named.head): Linear(in_features=3, out_features=1)  # 4 parameters, 4 frozen",
        "  )  # 14 parameters, 14 frozen",
        ")  # 2,014 parameters, 14 frozen",
    ]


def test_sequential_slices_share_layers_and_can_grow():
    model = nn.Sequential(nn.Linear(1, 2), nn.ReLU(), nn.Linear(2, 1))
    tail = model[1:].append(nn.Tanh())
    assert [type(layer) for layer in tail] == [nn.ReLU, nn.Linear, nn.Tanh]
    assert tail[1] is model[-1] and len(model) == 3


def test_named_layers_are_attributes():
    model = nn.Sequential({"head": nn.Linear(1, 2)})
    model.head = nn.Linear(1, 5)
    assert model.head is model["head"] is model[0]
    assert model([1]).shape == (5,)
    assert not nn.ModuleDict({"training": nn.Dropout()}).eval()["training"].training
    with pytest.raises(AttributeError, match="no attribute or layer 'tail'"):
        _ = model.tail
    with pytest.raises(TypeError, match=r"takes layers such as nn.ReLU\(\), and layer 0 is <class"):
        nn.Sequential(nn.ReLU)


def test_module_lists_and_dicts_have_the_keys_of_plain_ones():
    plain, ours = nn.Module(), nn.Module()
    plain.stack, plain.heads = [nn.Linear(1, 1), nn.Linear(1, 1)], {"a": nn.Linear(1, 1), "b": nn.Tanh()}
    ours.stack, ours.heads = nn.ModuleList(plain.stack), nn.ModuleDict(plain.heads)
    assert list(ours.state_dict()) == list(plain.state_dict())
    assert list(ours.stack[::-1]) == plain.stack[::-1] and dict(ours.heads) == plain.heads
    assert ours.heads.pop("b") is plain.heads["b"] and "b" not in ours.heads
    assert repr(pickle.loads(pickle.dumps(ours))) == repr(ours)
    assert len(set(ours.modules())) == 6
