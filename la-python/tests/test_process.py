"""Threads, forks, interrupts and progress."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import manylane as ml


def sweep(scale, lanes=20_000, end=1.0, **options):
    rates = np.linspace(1, 2, lanes)
    options = {"backend": "cpu", "threads": 2} | options
    return ml.solve_ivp(lambda t, y, w: [y[1], -scale * w * y[0]], [0, end], [1, 0], args=(rates,), **options).y


def endless(**options):
    return sweep(1, lanes=1_000_000, end=1e6, max_steps=10**9, **options)


def test_threads_get_the_bits_of_one():
    scales = [1, 2, 3, 4] * 4
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(sweep, scales)), [sweep(scale, threads=1) for scale in scales])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_wait_for_its_parents_threads():
    expected = sweep(1)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_array_equal(pool.map_async(sweep, [1, 1]).get(60), [expected] * 2)


def test_other_threads_run_and_ctrl_c_ends_a_call(request):
    # A shell starts its background jobs with this signal ignored, and the call would then never end.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    # The timer is a Python thread, which can only fire if the call has released the lock.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        endless(backend="cpu")
    assert np.isfinite(sweep(1)).all()


def test_an_error_in_the_progress_function_ends_a_call():
    with pytest.raises(ZeroDivisionError):
        endless(progress=lambda done, total: 1 / 0)


def test_progress(capsys):
    reports = []
    sweep(1, progress=lambda *report: reports.append(report))
    assert reports == sorted(reports) and reports[-1] == (20_000, 20_000)
    sweep(1, progress=True)
    assert "20,000 of 20,000 lanes" in capsys.readouterr().err


def test_importing_needs_only_numpy():
    script = "import sys, manylane; assert not {'torch', 'scipy', 'pandas', 'matplotlib', 'libsbml'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
