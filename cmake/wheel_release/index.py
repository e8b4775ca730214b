"""What the package index already holds. twine's `--skip-existing` compares no hashes, and refuses private indexes."""

from __future__ import annotations

import hashlib
import os
import sys
from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

import requests
import twine.exceptions
import twine.utils

from wheel_release import ReleaseError
from wheel_release.wheels import Wheel


@dataclass(frozen=True)
class Index:
    listing_url: str
    credentials: tuple[str, str] | None = field(repr=False)

    @staticmethod
    def configured(repository: str) -> Index:
        """The index that `twine upload --repository REPOSITORY` would upload to."""
        chosen_url = os.environ.get("TWINE_REPOSITORY_URL", "")
        _refuse_credentials_in(chosen_url)
        try:
            config = twine.utils.get_repository_from_config(twine.utils.DEFAULT_CONFIG_FILE, repository, chosen_url)
        except twine.exceptions.TwineException as error:
            raise ReleaseError(str(error)) from None
        upload_url = config["repository"] or ""
        _refuse_credentials_in(upload_url)
        username = os.environ.get("TWINE_USERNAME") or config.get("username")
        password = os.environ.get("TWINE_PASSWORD") or config.get("password")
        return Index(listing_url(upload_url), (username, password) if username and password else None)

    def files(self, project: str) -> dict[str, str]:
        """Each file's name, and its hash as `algorithm=digits`."""
        url = f"{self.listing_url}{project}/"
        response = self._get(url, None)
        if response.status_code in (401, 403) and self.credentials:
            response = self._get(url, self.credentials)
        # An index redirects to a public one for a project that it lacks, and what is there may not be ours.
        if response.status_code == 404 or response.is_redirect:
            return {}
        if not response.ok:
            raise ReleaseError(f"{url} answered with status {response.status_code}.")
        page = _Links()
        page.feed(response.text)
        return {unquote(link.path.rpartition("/")[2]): link.fragment for link in map(urlsplit, page.targets)}

    @staticmethod
    def _get(url: str, credentials: tuple[str, str] | None) -> requests.Response:
        try:
            return requests.get(
                url,
                auth=credentials,
                headers={"Accept": "text/html"},
                allow_redirects=False,
                verify=os.environ.get("TWINE_CERT") or True,
                timeout=60,
            )
        except requests.RequestException as error:
            raise ReleaseError(f"Cannot read {url}: {type(error).__name__}.") from None


def listing_url(upload_url: str) -> str:
    """Where an index lists its files. PyPI's software takes uploads at `/legacy/`, on an `upload.` host or its own."""
    parts = urlsplit(upload_url)
    host, path = parts.netloc, parts.path.rstrip("/")
    if path.endswith("/legacy"):
        host, path = host.removeprefix("upload."), path.removesuffix("/legacy")
    return f"{parts.scheme}://{host}{path}/simple/"


def pending_uploads(release: list[Wheel], index: Index) -> list[Wheel]:
    """The wheels that the index lacks. Central wheels come last: until then, nothing there has an unmet pin."""
    held = {project: index.files(project) for project in {wheel.project for wheel in release}}
    pending = []
    for wheel in sorted(release, key=lambda wheel: (wheel.is_central, wheel.sm)):
        name = wheel.path.name
        if name not in held[wheel.project]:
            pending.append(wheel)
            continue
        algorithm, _, digits = held[wheel.project][name].partition("=")
        if algorithm not in hashlib.algorithms_guaranteed:
            raise ReleaseError(f"{name}: the index has a file of this name, and gives no hash to compare it by.")
        if hashlib.new(algorithm, wheel.path.read_bytes()).hexdigest() != digits:
            raise ReleaseError(f"{name}: the index has a different file of this name. Release a new version.")
        print(f"Skipping {name}: the index has it.", file=sys.stderr)
    return pending


def _refuse_credentials_in(url: str) -> None:
    if "@" in url:
        raise ReleaseError(
            "The repository's URL holds credentials, which an error message could repeat. "
            "Move them to TWINE_USERNAME and TWINE_PASSWORD."
        )


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)
