"""The extension in real interpreters. Each test's body runs in a fresh one."""

import functools
import multiprocessing
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

X = np.arange(400_000, dtype=np.float64) % 7
DOT = float((X * X).sum())


def isolated(body):
    """Runs the test in a new interpreter with four threads, which must exit silently."""

    @functools.wraps(body)
    def test():
        settings = ("PARALLEL_NUM_", "RAYON_", "OMP_")
        env = {k: v for k, v in os.environ.items() if not k.startswith(settings)}
        env.update(OMP_NUM_THREADS="4", RAYON_NUM_THREADS="4", OPENBLAS_NUM_THREADS="1")
        command = [sys.executable, "-Wignore::DeprecationWarning", __file__, body.__name__]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
        assert (done.returncode, done.stdout, done.stderr) == (0, "finished\n", "")

    return test


def eventually(done):
    for _ in range(30_000):
        if done():
            return
        time.sleep(0.001)
    raise AssertionError("it never happened")


def thread_count():
    return len(os.listdir("/proc/self/task"))


def kernel(_=None):
    import example_extension as ext

    assert ext.dot(X, X) == DOT
    return ext.threads()


def start_threads(ext):
    eventually(lambda: kernel() == 1 or thread_count() > 1)
    assert (thread_count() > 1) == (ext.BACKEND != "off")


def keeps_threads(ext):
    return ext.BACKEND == "system" and "libomp" in ext.info()


@isolated
def test_the_kernel_and_its_errors():
    import example_extension as ext

    assert thread_count() == 1
    assert kernel() == (1 if ext.BACKEND == "off" else 4)
    assert ext.dot(X[:0], X[:0]) == 0
    with pytest.raises(ValueError, match="lengths 3 and 2"):
        ext.dot(X[:3], X[:2])
    with pytest.raises((TypeError, ValueError), match="contiguous"):
        ext.dot(X[::2], X[::2])


@isolated
def test_the_kernel_releases_the_gil():
    # With this interval, the other thread can only run when this one lets go.
    sys.setswitchinterval(1e6)
    kernel()
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    other.start()
    go.set()
    assert any(kernel() and ran for _ in range(5000))
    other.join()


@isolated
def test_termination():
    import example_extension as ext

    manager = ext.ExecutorManager()
    start_threads(ext)
    kept = manager.blocking_terminate()
    assert (kept > 0) == keeps_threads(ext)
    eventually(lambda: thread_count() == 1 + kept)
    start_threads(ext)
    manager.terminate()
    eventually(lambda: thread_count() == 1 + kept)

    assert manager.force_terminate is False
    manager.force_terminate = True
    assert ext.ExecutorManager().force_terminate is True
    start_threads(ext)
    del manager
    assert "live threads: 0" in ext.info()
    eventually(lambda: thread_count() == 1 + kept)


def work_and_terminate(_):
    import example_extension as ext

    threads = kernel()
    ext.ExecutorManager().blocking_terminate()
    return threads


def run_kernels_in_background(stop):
    def run():
        while not stop.is_set():
            kernel()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


@isolated
def test_multiprocessing_with_fork():
    import example_extension as ext

    start_threads(ext)
    stop = threading.Event()
    background = run_kernels_in_background(stop)
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        threads = pool.map(work_and_terminate, range(8), chunksize=1)
    assert threads == [4 if ext.BACKEND == "bundled" or keeps_threads(ext) else 1] * 8
    stop.set()
    background.join()
    kernel()


@isolated
def test_threadpool_limits():
    import example_extension as ext
    from threadpoolctl import threadpool_limits

    usual = 1 if ext.BACKEND == "off" else 4
    for limit in (1, 2, 3):
        with threadpool_limits(limit, user_api="openmp"):
            threads = limit if ext.BACKEND == "system" else usual
            assert kernel() == threads
            assert thread_count() <= threads + (ext.BACKEND == "bundled")
    assert kernel() == usual


def cluster():
    from sklearn.cluster import KMeans

    points = np.repeat([[0.0], [10.0]], 2000, axis=0)
    centres = KMeans(2, n_init=1, random_state=0).fit(points).cluster_centers_
    assert sorted(centres.ravel()) == pytest.approx([0, 10])


@isolated
def test_beside_scikit_learn():
    cluster()
    theirs = thread_count()
    import example_extension as ext

    for _ in range(3):
        kernel()
        cluster()
    assert "scikit_learn.libs/libgomp" in ext.info() and "more than one" not in ext.info()
    if ext.BACKEND != "bundled":
        eventually(lambda: kernel() and thread_count() == theirs)
    ext.ExecutorManager().blocking_terminate()
    cluster()


@isolated
def test_before_scikit_learn():
    import example_extension as ext

    kernel()
    cluster()
    kernel()
    assert ("more than one OpenMP runtime" in ext.info()) == (ext.BACKEND == "system")


@isolated
def test_imported_only_in_a_child_of_scikit_learn():
    cluster()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(work_and_terminate, [None]) >= 1


@isolated
def test_exit_with_idle_threads():
    import example_extension as ext

    start_threads(ext)


@isolated
def test_exit_in_mid_kernel_with_force_terminate():
    import example_extension as ext

    sys.manager = ext.ExecutorManager()
    sys.manager.force_terminate = True
    start_threads(ext)
    run_kernels_in_background(threading.Event())
    kernel()


if __name__ == "__main__":
    globals()[sys.argv[1]].__wrapped__()
    print("finished")
