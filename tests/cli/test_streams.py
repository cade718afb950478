"""An output file appears only if its command ran to the end."""

import contextlib
import signal

import pytest

from infobits._cli.streams import open_output


def test_swallowed_signal_publishes_no_output(tmp_path):
    with (
        pytest.raises(SystemExit, match=str(128 + signal.SIGTERM)),
        open_output(str(tmp_path / "out"), tmp_path.stat(), force=False) as write,
    ):
        write(b"partial")
        with contextlib.suppress(SystemExit):
            signal.getsignal(signal.SIGTERM)(signal.SIGTERM, None)
    assert not list(tmp_path.iterdir())
