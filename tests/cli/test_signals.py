import os
import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.mark.parametrize(
    ("signal_name", "delay_seconds"),
    [("SIGINT", 2), ("SIGTERM", 0)],
    ids=["kernel_running", "kernel_starting"],
)
def test_interrupted_command_leaves_no_files(request, tmp_path, signal_name, delay_seconds):
    command = [sys.executable, "-m", "metacurve", "run", "accuracy_simulation", "--out", "out"]
    command += ["-p", "replicates", "100000"]
    # A shell starts a background job with SIGINT ignored, which a child would inherit.
    original_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, original_handler))
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while process.poll() is None and not any(tmp_path.rglob("connection.json")):
            time.sleep(0.01)
        time.sleep(delay_seconds)
        process.send_signal(getattr(signal, signal_name))
        stderr = process.communicate()[1]
    assert (process.returncode, stderr.strip()) == (1, "Aborted!")
    assert list(tmp_path.iterdir()) == []
