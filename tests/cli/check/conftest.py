from tests.support.checks import old_python, pytorch, small_cases  # noqa: F401
from tests.support.mesh import parser, start  # noqa: F401
from tests.support.servers import valkey  # noqa: F401
