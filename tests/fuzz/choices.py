import io


class Choices:
    """Reads the fuzzer's bytes as decisions."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def below(self, count):
        return int.from_bytes(self._data.read(1 if count <= 16 else 3)) % max(count, 1)

    def of(self, options):
        options = list(options)
        return options[self.below(len(options))]

    def one_in(self, count):
        return self.below(count) == count - 1

    def bytes(self, most):
        return self._data.read(self.below(most + 1))

    def remain(self):
        return self._data.tell() < len(self._data.getvalue())
