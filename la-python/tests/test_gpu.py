"""Streams, memory and the thread's device."""

import ctypes
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manylane as ml

pytestmark = pytest.mark.gpu

X = np.arange(8.0)


def line(x, offset, slope):
    return offset + slope * x


def test_host_arrays_can_be_solved_on_the_gpu():
    slopes = np.linspace(1, 2, 1000)
    assert_allclose(ml.curve_fit(line, X, slopes[:, None] * X + 1, backend="cuda").parameters[:, 1], slopes)
    model = ml.Model.parse("parameters.k = 1\nstates.y = { start = 1, rate = '-k*y' }")
    assert_allclose(model.solve([0, 1], parameters={"k": slopes}, backend="cuda")["y"][:, 1], np.exp(-slopes), 1e-4)
    rows, atoms = np.random.default_rng(0).normal(size=(2, 300, 32))
    assert (ml.route(rows, atoms, 4, backend="cuda").indices == ml.route(rows, atoms, 4, backend="cpu").indices).all()


def test_work_follows_the_callers_stream():
    import torch

    a, b = torch.eye(4, device="cuda"), torch.zeros(1 << 18, 4, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in range(1, 6):
            torch.cuda._sleep(50_000_000)
            b.fill_(value)
            x = ml.solve(a, b).x
            b.fill_(-1)
            assert (x == value).all().item()


def test_cupys_stream_is_followed_too():
    import cupy

    with cupy.cuda.Stream(non_blocking=True):
        a, busy = cupy.eye(4, dtype="f4"), cupy.ones((4096, 4096), "f4")
        for value in range(1, 4):
            b = (busy @ busy).reshape(-1, 4) * value
            assert (ml.solve(a, b).x == 4096 * value).all().item()


def test_a_contiguous_tensor_is_not_copied_and_is_let_go():
    import torch

    torch.cuda.synchronize()
    before = torch.cuda.memory_allocated()
    y = torch.ones(1 << 20, 8, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    fits = ml.curve_fit(line, X, y)
    assert torch.cuda.max_memory_allocated() - before < 1.01 * y.nbytes
    del y, fits
    ml.solve([[1.0]], [1.0])
    assert torch.cuda.memory_allocated() <= before


def test_a_thread_keeps_its_context_even_if_it_has_none():
    def current():
        context = ctypes.c_void_p()
        assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
        return context.value

    def work():
        for _ in range(2):
            found.append((ml.solve([[2.0]], [1.0], backend="cuda").x[0], current()))

    found = []
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert found == [(0.5, None)] * 2


def test_nvrtc_is_found_in_its_wheel_and_a_fork_falls_back_on_the_cpu():
    script = """
import os, manylane as ml
assert ml.solve([[2.0]], [1.0], backend="cuda").x[0] == 0.5
assert any("libnvrtc.so" in line and "/nvidia/" in line for line in open("/proc/self/maps"))
if os.fork() == 0:
    try:
        ml.solve([[2.0]], [1.0], backend="cuda")
    except RuntimeError as error:
        os._exit(0 if "spawn" in str(error) and ml.solve([[2.0]], [1.0]).x[0] == 0.5 else 1)
    os._exit(1)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=100)
