"""What `thor.random` exports. Its numbers are public for ever: docs/random.md defines them."""
