"""Akash: whether a provider should bid on an order, given where its persistent storage would run."""
