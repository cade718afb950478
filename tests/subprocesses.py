"""Run Python code in a new interpreter."""

import os
import subprocess
import sys
import textwrap


def run_python(code, **environment):
    """Return the standard output of `code`, which must succeed."""
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", textwrap.dedent(code)]
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()
