"""Runs commands for test_faults.py. Each line of input starts one, and is answered with its process id."""

import ast
import ctypes
import gc
import os
import resource
import signal
import sys
from pathlib import Path

import repeats
import torch._dynamo  # noqa: F401

import faultsmith.absorber.job
import faultsmith.commands.generate
import faultsmith.flowsheet.study
import faultsmith.flowsheet.surrogates.procgnn
import faultsmith.training.fit  # noqa: F401
from faultsmith.cli import main


def run(folder, arguments, log, largest_file):
    os.chdir(folder)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    # Give up all capabilities, so that permissions bind root too.
    ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job lacks
    sys.argv = ["faultsmith", *arguments]
    main()
    sys.exit(0)


repeats.spare()
gc.freeze()
for line in sys.stdin:
    job = ast.literal_eval(line)
    (log := Path(job[2])).touch()
    if not os.fork():
        if not (pid := os.fork()):
            run(*job)
        print(pid, flush=True)
        log.with_suffix(".new").write_text(str(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
        log.with_suffix(".new").rename(log.with_suffix(".code"))
        os._exit(0)
