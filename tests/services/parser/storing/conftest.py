from tests.support.mesh import job, parser, small_job  # noqa: F401
