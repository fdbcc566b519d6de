"""Tests the check that each process of a run has a GPU of its own."""

import pytest

from partgcl import InputError
from partgcl.runtime.distributed import DistributedContext, HostResources


def make_context(*machines):
    """Return the context of rank 0, for the process count and GPU count of each machine."""
    hosts = tuple(HostResources(*machine) for machine in machines for _ in range(machine[0]))
    return DistributedContext(0, len(hosts), hosts)


@pytest.mark.parametrize(
    ("device", "machines"),
    [("auto", [(4, 0)]), ("auto", [(2, 2)]), ("cpu", [(4, 1)]), ("cuda", [(2, 8)]), ("cuda:1", [(1, 2), (1, 2)])],
)
def test_device_is_accepted_if_no_gpu_is_shared(device, machines):
    make_context(*machines).check_device(device)


@pytest.mark.parametrize(
    ("device", "machines", "expected_message"),
    [
        ("auto", [(4, 2)], "Set --nproc-per-node to 2"),
        ("cuda", [(2, 2), (2, 1)], "the machine of rank 2"),
        ("auto", [(1, 1), (1, 0)], "Pass --device cpu"),
        ("cuda:0", [(2, 2)], "puts 2 processes on one GPU"),
    ],
)
def test_device_is_refused_if_a_process_lacks_its_own_gpu(device, machines, expected_message):
    with pytest.raises(InputError, match=expected_message):
        make_context(*machines).check_device(device)
