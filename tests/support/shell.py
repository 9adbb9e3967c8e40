"""The installed `grassroots` command, as a user runs it."""

import subprocess
import sys
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("grassroots"))


def grassroots(*arguments, status=0, **options):
    """Run the command to its end. Whatever its exit status, it must print no traceback."""
    result = subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=170, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stdout + result.stderr
    return result
