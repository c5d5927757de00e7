"""Two real processes that run `mpu-action` as if on two machines, each with folders of its own."""

import gc
import multiprocessing
import os
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

# Forked from one server, since each new interpreter would import torch and MMAction2 for seconds.
_CONTEXT = multiprocessing.get_context("forkserver")
_OURS = ["mpu_action.engine.train", "mpu_action.model.from_training"]
# What a run imports only once it has started, for 4 s.
_LATE = ["mmaction.datasets", "mmaction.engine", "matplotlib.pyplot", "setuptools", "torch._dynamo"]
_CONTEXT.set_forkserver_preload([*_OURS, *_LATE])
_CHANGES = ("os.rename", "os.remove", "os.rmdir")


@dataclass
class Outcome:
    status: int
    printed: str
    written: list[str]  # the files that it opened to write, renamed or removed


def torchrun_variables(rank):
    return {"RANK": rank, "LOCAL_RANK": 0, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1"}


def run_script(source, **names):
    """In one process of its own. Returns its exit status."""
    process = _CONTEXT.Process(target=exec, args=(source, names))
    process.start()
    process.join(300)
    status = process.exitcode
    process.kill()
    return status


def run_pair(folder, commands, variables=torchrun_variables):
    """`commands(rank)` lists that rank's command lines."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        shared = {"MASTER_PORT": free.getsockname()[1], "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    homes = [folder / f"machine-{rank}" for rank in (0, 1)]
    processes = [
        _CONTEXT.Process(target=_work, args=(home, commands(rank), shared | variables(rank)))
        for rank, home in enumerate(homes)
    ]
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join(300)
            assert process.exitcode is not None, "a process hangs"
    finally:
        for process in processes:
            process.kill()
    return [
        Outcome(process.exitcode, (home / "printed").read_text(), (home / "written").read_text().splitlines())
        for process, home in zip(processes, homes, strict=True)
    ]


def _work(home, commands, variables):
    gc.freeze()  # a collection would walk through the server's objects, and copy their pages
    import torch

    from mpu_action.cli.main import main

    home.mkdir(parents=True, exist_ok=True)
    os.chdir(home)
    os.environ.update({name: str(value) for name, value in variables.items()}, TMPDIR=str(home))
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
    torch.set_num_threads(1)
    multiprocessing.set_start_method(None, force=True)  # as in a new interpreter
    sys.dont_write_bytecode = True
    with Path("printed").open("w") as printed, Path("written").open("w", buffering=1) as written:
        os.dup2(printed.fileno(), 1)
        os.dup2(printed.fileno(), 2)

        def note(event, arguments):
            is_change = event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
            if is_change and not written.closed:
                print(arguments[0], file=written)

        sys.addaudithook(note)
        sys.exit(next(filter(None, map(main, commands)), 0))
