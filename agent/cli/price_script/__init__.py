"""`price-script`: wrap an Akash provider's price script, so that it asks `steer` before it bids."""
