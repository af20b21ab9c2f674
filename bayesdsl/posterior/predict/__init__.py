"""Questions about a fit: `Query`, its draws and its expected values, and `link` and `sim` on top of them."""
