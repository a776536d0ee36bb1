"""Two processes that train one model on the simulator, and share one cache folder."""

import copy
import multiprocessing
from datetime import timedelta

import pytest
import torch
from torch import distributed, nn

from fusec.torch.backend import compile_graph
from tests.torch.compiling import program_of, regions

RANKS = 2
WIDTH = 512  # a weight fills a bucket of gradients, so PyTorch splits the graph there


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x):
        return self.norm(self.linear(x)).tanh()


def train(rank, folder):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    from fusec.cuda import print_variant
    from fusec.runtime.cache import cached_cubin

    meeting, wait = f"file://{folder}/meeting", timedelta(seconds=120)
    distributed.init_process_group("gloo", meeting, wait, RANKS, rank)
    torch.manual_seed(0)
    whole, x = nn.Sequential(Layer(), Layer()), torch.randn(RANKS, 6, WIDTH)
    replicated, sharded = copy.deepcopy(whole), copy.deepcopy(whole)
    whole(x).square().mean().backward()

    def options(name):
        return {"device": "sim", "strict": True, "dump": folder / f"{name}{rank}"}

    replicated = nn.parallel.DistributedDataParallel(replicated, bucket_cap_mb=1)
    replicated = torch.compile(replicated, backend=compile_graph, options=options("replicated"))
    mesh = init_device_mesh("cpu", (RANKS,))
    for part in sharded:
        part.compile(backend=compile_graph, options=options("sharded"))
        fully_shard(part, mesh=mesh)
    fully_shard(sharded, mesh=mesh)
    for name, model in (("replicated", replicated), ("sharded", sharded)):
        for _ in range(2):  # the second time, a shard's freed memory has come back elsewhere
            model.zero_grad()
            model(x[rank]).square().mean().backward()
        got = [p.grad.full_tensor() if model is sharded else p.grad for p in model.parameters()]
        torch.testing.assert_close(got, [p.grad for p in whole.parameters()])
        assert regions(folder / f"{name}{rank}", "backward")

    source, _ = print_variant(program_of(regions(folder / f"sharded{rank}")[0]), 0)
    distributed.barrier()
    cubins = [None] * RANKS
    distributed.all_gather_object(cubins, cached_cubin(source, 90))
    assert cubins[0] == cubins[1]
    distributed.destroy_process_group()


@pytest.mark.skipif(not distributed.is_available(), reason="needs torch.distributed")
def test_data_parallel_and_fully_sharded_training(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    spawn = multiprocessing.get_context("spawn")
    ranks = [spawn.Process(target=train, args=(n, tmp_path), daemon=True) for n in range(RANKS)]
    for each in ranks:
        each.start()
    for each in ranks:
        each.join()
    assert [each.exitcode for each in ranks] == [0] * RANKS
    assert len(list((tmp_path / "cache" / "kernels").iterdir())) == 1
