import torch

from partgcl.nn.node_table import NodeTable, find_node_tables
from partgcl.training.synchronization import apply_table_updates, get_state_without_tables, pop_table_updates


def make_module():
    return torch.nn.ModuleDict({"linear": torch.nn.Linear(2, 2), "table": NodeTable(5, (2,))})


def test_push_writes_in_place_without_a_gradient():
    table = NodeTable(5, (2,))
    address = table.storage.data_ptr()
    rows = torch.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    table.push(torch.tensor([4, 1]), rows)
    assert table.pull(torch.tensor([1, 0, 4])).tolist() == [[3, 4], [0, 0], [1, 2]]
    assert table.values.shape == (5, 2)
    assert table.storage.data_ptr() == address
    assert not table.storage.requires_grad


def test_a_table_is_in_the_state_dict_and_stays_on_its_device():
    module = make_module().to("meta")
    assert module.linear.weight.is_meta
    assert module.table.storage.is_cpu
    assert set(module.state_dict()) - set(get_state_without_tables(module)) == set(find_node_tables(module))
    assert list(find_node_tables(module)) == ["table.storage"]


def test_tracked_writes_are_repeated_once_in_another_module():
    source = make_module()
    target = make_module()
    source.table.push(torch.tensor([0]), torch.ones(1, 2))
    assert pop_table_updates(source) == {}

    source.table.track_writes()
    target.table.track_writes()
    source.table.push(torch.tensor([3]), torch.full((1, 2), 7.0))
    apply_table_updates(target, pop_table_updates(source))
    assert target.table.values[:, 0].tolist() == [0, 0, 0, 7, 0]
    assert pop_table_updates(source) == pop_table_updates(target) == {}


def test_applying_updates_keeps_the_pending_writes():
    table = NodeTable(5)
    table.track_writes()
    table.push(torch.tensor([1]), torch.tensor([2.0]))
    table.apply_updates(torch.tensor([3]), torch.tensor([4.0]))
    assert [tensor.tolist() for tensor in table.pop_updates()] == [[1], [2]]


def test_tracked_writes_stay_on_the_device():
    table = NodeTable(5, (2,), device="meta")
    table.track_writes()
    table.push(torch.empty(3, dtype=torch.int64, device="meta"), torch.empty(3, 2, device="meta"))
    table.mark_written(torch.tensor([0]))
    n_id, rows = table.pop_updates()
    assert n_id.is_meta
    assert rows.shape == (4, 2)
