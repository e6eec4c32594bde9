"""One run: its generations, ledger, searches and signals. It knows no host and no policy."""
