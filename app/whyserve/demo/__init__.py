"""The demo: small models on real data that packages ship, and requests to try on them."""
