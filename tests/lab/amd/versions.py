"""AMD's way of writing a release inside a package version."""


def packed(release: str) -> str:
    """6.3.3 is 60303. The driver's own numbering has a fourth part, so 30.30.4 is 30300400."""
    major, minor, patch = map(int, release.split("."))
    return f"{major}{minor:02}{patch:02}{'00' if major >= 30 else ''}"
