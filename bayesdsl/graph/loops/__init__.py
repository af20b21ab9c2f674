"""Computing step by step: general loops, and the linear recurrences that can stand in for them."""
