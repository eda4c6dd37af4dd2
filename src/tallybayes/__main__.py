"""`python -m tallybayes` is the `tallybayes` command."""

from .cli import main

raise SystemExit(main())
