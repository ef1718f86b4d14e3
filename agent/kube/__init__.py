"""A thin layer over the `kubernetes` package: the client, watches, and the fields that we use."""
