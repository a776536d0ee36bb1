"""GPU time and error of one contender on one case."""

import warnings
from statistics import median, quantiles

import torch

from tests.benchmarks.workloads import REFERENCE


class LostRecords(Exception):
    pass


def gpu_time(fn, argsets, count=45):
    """Median microseconds per call in which the GPU is busy, from CUPTI's kernel records.

    Host time and gaps between kernels are left out; copies and memsets count. Calls rotate
    through `argsets`, each far larger than L2, so no input is still cached.
    """
    with profiled() as profile:
        call_marked(fn, argsets, count)
    return busy_time(profile, count)


def profiled():
    warnings.filterwarnings("ignore", ".*Profiler clears events")
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])


def call_marked(fn, argsets, count):
    for i in range(count + 4):
        torch.cuda._sleep(1)  # a marker kernel between calls
        torch.cuda.synchronize()
        fn(*argsets[i % len(argsets)])
        torch.cuda.synchronize()


def busy_time(profile, count):
    """Of the last `count` marked calls."""
    events = [e for e in profile.events() if e.device_type.name == "CUDA"]
    calls = [[]]
    for e in sorted(events, key=lambda e: e.time_range.start):
        if "spin_kernel" in e.name:
            calls.append([])
        elif not e.is_user_annotation:
            calls[-1].append(e)
    calls, times = calls[-count:], []
    if len(calls) < count or len({len(c) for c in calls}) != 1 or not calls[0]:
        raise LostRecords(f"the profiler lost records: {[len(c) for c in calls]}")
    for call in calls:
        busy = end = 0.0
        for e in call:  # the union, since kernels may overlap
            busy += max(0.0, e.time_range.end - max(end, e.time_range.start))
            end = max(end, e.time_range.end)
        times.append(busy)
    low, mid, high = quantiles(times)
    kernels = [(e.name[:70], round(e.time_range.elapsed_us(), 1)) for e in calls[-1]]
    return {"us": mid, "iqr": (high - low) / mid, "kernels": kernels}


def replay_us(fn, args, calls=50):
    """A call's time inside a CUDA graph, gaps between kernels included: what a decode step pays."""
    graph, times = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        for _ in range(calls):
            fn(*args)
    for _ in range(9):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / calls)
    return median(times)


def copies(args):
    """For a contender that writes over its inputs."""
    return [each.clone() if torch.is_tensor(each) else each for each in args]


def reference(workload, args, **given):
    return workload.math(REFERENCE, *copies(args), **given)


def check(outs, expected, each_element):
    """The worst relative error of an output's norm. Raises if an output is wrong.

    A few wrong elements hardly move a norm, so `each_element` bounds every one as well.
    """
    worst = 0.0
    for place, (out, ref) in enumerate(zip(outs, expected, strict=True)):
        out = out if torch.is_tensor(out) else torch.from_dlpack(out)
        if out.shape != ref.shape or not out.is_contiguous():
            raise ValueError(f"got {out.shape} strides {out.stride()}, want row-major {ref.shape}")
        tolerance = 4e-2 if out.dtype == torch.float8_e4m3fn else 1e-2
        ref = ref.double()
        difference, norm = (out.double() - ref).abs_(), ref.norm()
        error = float((difference.norm() / norm).nan_to_num(nan=1.0))
        if error > tolerance:
            raise ValueError(f"output {place} is wrong: relative error {error:.3g}")
        if each_element:
            allowed = ref.abs().add_(norm / ref.numel() ** 0.5).mul_(2 * tolerance)
            if wrong := int((difference > allowed).sum()):
                raise ValueError(f"output {place} is wrong in {wrong} elements")
        worst = max(worst, error)
    return worst
