"""The passes that leave the posterior as it is and make it cheaper, and the log density that comes of them."""
