"""From a profile and a few choices to a contract and its documents."""
