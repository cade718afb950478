"""Run the `infobits` command as `python -m infobits`."""

from ._cli import main

main()
