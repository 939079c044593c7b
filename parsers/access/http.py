"""Files on a web server, read by byte ranges."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, TypeVar
from urllib.parse import quote, urlsplit, urlunsplit

import httpx2

from parsers.errors import InputError, NotFoundError
from parsers.wording import byte_size

TIMEOUT_SECONDS = 15.0
RETRY_PAUSES = (0.2, 0.6, 2.0)

_PASSING_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
_LONGEST_RETRY_AFTER = 10
_LONGEST_SKIP = 64_000_000  # how far to read into a file whose server ignores ranges
_CONTENT_RANGE = re.compile(r"bytes (?:(\d+)-\d+|\*)/(\d+)")

T = TypeVar("T")


def with_retries(request: Callable[[], T], url: str) -> T:
    """Repeats a request after faults that may pass. A server's refusal is raised at once, for the caller to word."""
    host = urlsplit(url).hostname
    for pause in (*RETRY_PAUSES, None):
        try:
            return request()
        except httpx2.TimeoutException:
            fault = f"{host} did not answer within {TIMEOUT_SECONDS:g} seconds"
        except (httpx2.NetworkError, httpx2.RemoteProtocolError, httpx2.ProxyError) as error:
            fault = f"The connection to {host} failed ({error})"
        except httpx2.HTTPError as error:
            response = getattr(error, "response", None)
            if response is None:
                raise InputError(f"The request to {host} failed ({error}).") from None
            if response.status_code not in _PASSING_STATUSES:
                raise
            fault = f"{host} answered {response.status_code} {response.reason_phrase}"
            asked = response.headers.get("Retry-After", "")
            if pause is not None and asked.isdecimal():
                pause = min(int(asked), _LONGEST_RETRY_AFTER)
        if pause is not None:
            time.sleep(pause)
    raise InputError(f"{fault}, in {len(RETRY_PAUSES) + 1} tries. Check the address and the network, or try later.")


def connected(make_client: Callable[[], httpx2.Client]) -> httpx2.Client:
    """A client reads its proxy and certificates from the environment, and fails at once if they are unusable."""
    try:
        return make_client()
    except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
        raise InputError(
            f"The network settings cannot be used ({error}). Check ALL_PROXY, HTTPS_PROXY and SSL_CERT_FILE."
        ) from None


def refusal(response: httpx2.Response, url: str) -> InputError:
    address = re.sub(r"(?<=//)[^/]*@", "", url, count=1)  # without a password
    status = f"{response.status_code} {response.reason_phrase}"
    if response.status_code in (404, 410):
        return NotFoundError(f"There is no file at {address} ({status}).")
    return InputError(f"The server refused {address} ({status}).")


@dataclass(kw_only=True)
class RemoteFile:
    url: str
    client: httpx2.Client
    headers: Mapping[str, str]
    explain: Callable[[httpx2.Response], InputError]
    fetch_limit: int | None
    _fetched: int = 0
    _size: int | None = None

    @property
    def size(self) -> int:
        if self._size is None:
            self.read(0, 1)
        assert self._size is not None
        return self._size

    @property
    def version(self) -> str:
        return str(self.size)  # mirrors of one file disagree on ETags and dates

    def read(self, offset: int, length: int) -> bytes:
        if self._size is not None:
            length = min(length, self._size - offset)
        if length <= 0:
            return b""
        self._fetched += length
        if self.fetch_limit is not None and self._fetched > self.fetch_limit:
            raise InputError(f"This server fetches at most {byte_size(self.fetch_limit)} of a file at a time.")
        pieces: list[bytes] = []
        try:
            while length > 0:  # a server may answer with less than the range asked for
                piece = with_retries(lambda: self._fetch(offset, length), self.url)  # noqa: B023
                pieces.append(piece)
                offset += len(piece)
                length = min(length - len(piece), self.size - offset) if piece else 0
        except httpx2.HTTPStatusError as error:
            raise self.explain(error.response) from None
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise InputError(f"{self.url} is not a valid URL ({error}).") from None
        return b"".join(pieces)

    def _fetch(self, offset: int, length: int) -> bytes:
        headers = {**self.headers, "Range": f"bytes={offset}-{offset + length - 1}", "Accept-Encoding": "identity"}
        with self.client.stream(
            "GET", self.url, headers=headers, timeout=TIMEOUT_SECONDS, follow_redirects=True
        ) as response:
            served = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
            if response.status_code == 416:  # the range starts at or past the end
                self._size = int(served[2]) if served else offset
                return b""
            response.raise_for_status()
            if response.status_code != 206:
                return self._cut_from_whole(response, offset, length)
            if not served or served[1] != str(offset):
                raise InputError(f"{response.url.host} answered with another byte range than the one asked for.")
            self._size = int(served[2])
            return _body_up_to(response, length + 1)[:length]  # reading to the end keeps the connection open

    def _cut_from_whole(self, response: httpx2.Response, offset: int, length: int) -> bytes:
        """Some servers, Python's `http.server` among them, send the whole file. Hang up once the range is in."""
        no_ranges = InputError(f"{response.url.host} does not serve byte ranges. Download the file and open the copy.")
        if offset > _LONGEST_SKIP:
            raise no_ranges
        stated = response.headers.get("Content-Length", "")
        if stated.isdecimal() and "Content-Encoding" not in response.headers:
            body = _body_up_to(response, offset + length)
            self._size = int(stated)
        else:
            body = _body_up_to(response, _LONGEST_SKIP)
            if len(body) >= _LONGEST_SKIP:
                raise no_ranges
            self._size = len(body)
        return body[offset : offset + length]


def _body_up_to(response: httpx2.Response, length: int) -> bytes:
    chunks = []
    for chunk in response.iter_bytes():
        chunks.append(chunk)
        length -= len(chunk)
        if length <= 0:
            break
    return b"".join(chunks)


@dataclass(frozen=True)
class UrlFolder:
    """The folder that `url` lies in. It cannot be listed, and the Hub's token never goes to it."""

    is_remote: ClassVar[bool] = True
    url: str
    name: str  # of the file that `url` itself gives
    fetch_limit: int | None

    @property
    def title(self) -> str:
        return self.name

    def open(self, name: str) -> RemoteFile:
        url = self.address(name)
        return RemoteFile(
            url=url,
            client=connected(_client),
            headers={},
            explain=lambda response: refusal(response, url),
            fetch_limit=self.fetch_limit,
        )

    def listing(self, *, deep: bool = True) -> Mapping[str, int | None]:
        return {}

    def address(self, name: str) -> str:
        if name == self.name:
            return self.url
        parts = urlsplit(self.url)
        return urlunsplit(parts._replace(path=f"{parts.path.rpartition('/')[0]}/{quote(name)}"))


@cache
def _client() -> httpx2.Client:
    return httpx2.Client(headers={"User-Agent": "quantscope"})
