"""The HTTP server: a JSON API and HTML views on top of `Index`."""
