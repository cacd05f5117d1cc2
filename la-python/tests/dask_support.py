"""Dask workers in processes of their own, on the loopback address."""

from distributed import LocalCluster


def start_cluster(folder, n_workers=2, threads_per_worker=1, **options):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=threads_per_worker,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=folder,
        **options,
    )
