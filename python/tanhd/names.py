"""Names of channels and models, as the daemon compares them."""


def name_key(name: str) -> bytes:
    """The same for names that match: ASCII case and spare spaces do not count."""
    return b" ".join(name.encode().lower().split())
