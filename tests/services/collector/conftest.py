from tests.support.collecting import exported, watch  # noqa: F401
from tests.support.mesh import job, parser, small_job, start  # noqa: F401
