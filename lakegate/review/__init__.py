"""The review page. It shows what the jobs give, and passes on what a person decides."""
