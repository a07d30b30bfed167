from tests.support.mesh import job, parser, small_job, start  # noqa: F401
