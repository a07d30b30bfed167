"""Network addresses as users type them."""

import ipaddress
import re
from dataclasses import dataclass

from npuscope.errors import InvalidInputError

_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+)):(?P<port>[0-9]{1,5})")
_HIGHEST_PORT = 65_535


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @staticmethod
    def parse(text: str) -> Address:
        match = _HOST_AND_PORT.fullmatch(text.strip().lower())
        if not match or int(match["port"]) > _HIGHEST_PORT:
            raise InvalidInputError(f"{text!r} is no address; give HOST:PORT, such as 127.0.0.1:50051")
        return Address(match["ipv6"] or match["name"], int(match["port"]))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
