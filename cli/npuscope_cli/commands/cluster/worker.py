"""npuscope worker"""

from pathlib import Path
from typing import Annotated

import typer

from npuscope_cli.options import DataDirOption
from npuscope_cli.serving.options import LogLevel, LogLevelOption

app = typer.Typer()


@app.command()
def worker(
    roles: Annotated[list[str], typer.Argument(metavar="ROLE...", help="Such as parse and clean_up.")],
    data_dir: DataDirOption = None,
    node: Annotated[
        str | None, typer.Option("--node", metavar="IP:PORT", help="Serve that node's queues, not the central ones.")
    ] = None,
    devices: Annotated[
        list[int] | None, typer.Option("--device", min=0, help="For a role with a worker per device. Repeat for more.")
    ] = None,
    ready_file: Annotated[
        Path | None, typer.Option("--ready-file", help="A file that exists while every role can take tasks.")
    ] = None,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """Run workers under Celery, on the broker at NPUSCOPE_BROKER_URL. NPUSCOPE_ROLES_FILE overrides their settings."""
    import os

    from npuscope.errors import InvalidInputError
    from npuscope.store.settings import StoreSettings
    from npuscope.workers.runner import broker_url, configured_roles

    known = configured_roles()
    chosen = [known.get(name.lower().replace("-", "_")) for name in roles]
    if None in chosen:
        raise typer.BadParameter(f"there is no role {roles[chosen.index(None)]}; the roles are {', '.join(known)}")
    if any(role and role.per_device for role in chosen) != bool(devices):
        raise typer.BadParameter("--device goes with a role that has a worker per device, and such a role needs it")
    if not (url := broker_url()):
        raise InvalidInputError("a worker needs NPUSCOPE_BROKER_URL; without a broker, the parser runs its own workers")

    import npuscope_collector
    import npuscope_control
    import npuscope_parser
    from npuscope.plugins import declared_in
    from npuscope.rpc.address import Address
    from npuscope.rpc.logs import log_as_json
    from npuscope.workers.supervisor import plan_worker, supervise

    settings = StoreSettings.for_server(data_dir)
    settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
    os.environ.update(settings.worker_environment())
    services = (npuscope_parser, npuscope_control, npuscope_collector)
    tasks = [task for service in services for listed in declared_in(service, "TASKS", tuple) for task in listed]
    plans = [
        plan_worker(role, tasks, node and str(Address.parse(node)), device)
        for role in dict.fromkeys(filter(None, chosen))
        for device in (set(devices or ()) if role.per_device else [None])
    ]
    log_as_json(log_level)
    supervise(url, plans, ready_file)
