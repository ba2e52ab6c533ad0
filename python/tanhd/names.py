"""Names of channels and models, as the daemon compares and reads them."""


def name_key(name: str) -> bytes:
    """The same for names that match: ASCII case and spare spaces do not count."""
    return b" ".join(name.encode().lower().split())


def quoted(name: str) -> str:
    """A name as an item of a list in a configuration, whatever characters it has."""
    if any(ord(character) < 32 for character in name):
        raise ValueError(f"the name {name!r} has a control character")
    return '"' + name.replace('"', '""') + '"'
