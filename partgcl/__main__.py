"""Runs the command as ``python -m partgcl``."""

from partgcl.cli.main import main

raise SystemExit(main())
