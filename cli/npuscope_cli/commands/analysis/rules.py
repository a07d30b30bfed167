"""npuscope rules"""

from typing import TYPE_CHECKING, Annotated

import typer

from npuscope_cli.options import AdvisorOption, JsonOption, Lang, LangOption, ServerOption

if TYPE_CHECKING:
    from npuscope.v1.advisor_pb2 import ListRulesResponse

app = typer.Typer(name="rules", help="List and explain the advisor's rules.", no_args_is_help=True)


@app.command("list")
def list_rules(
    as_json: JsonOption = False, lang: LangOption = Lang.EN, server: ServerOption = None, advisor: AdvisorOption = None
) -> None:
    """List the rules, by topic."""
    from npuscope_cli.output import print_json, print_table

    found = _fetch([], lang, server, advisor)
    if as_json:
        print_json(found)
    else:
        print_table(["Topic", "Rule", "Finds"], [(rule.topic, rule.name, rule.title) for rule in found.rules])


@app.command()
def explain(
    names: Annotated[list[str], typer.Argument(metavar="RULE...", help="Rules or topics.")],
    as_json: JsonOption = False,
    lang: LangOption = Lang.EN,
    server: ServerOption = None,
    advisor: AdvisorOption = None,
) -> None:
    """Say when a rule fires, what it needs, its thresholds and its remedies."""
    from rich.console import Console

    from npuscope_cli.output import plain, print_json, print_table

    found = _fetch(names, lang, server, advisor)
    if as_json:
        print_json(found)
        return
    console = Console()
    for rule in found.rules:
        console.print(plain(f"{rule.name}: {rule.title}", "bold"), plain(rule.explanation), sep="\n\n", end="\n\n")
        if rule.needs:
            console.print(plain(f"Needs: {'; '.join(rule.needs)}"))
        if rule.thresholds:
            rows = [(limit.name, f"{limit.default_value:g}", limit.description) for limit in rule.thresholds]
            print_table(["Threshold", "Default", "Meaning"], rows)
        console.print(*(plain(f"- {suggestion}") for suggestion in rule.suggestions), sep="\n", end="\n\n")


def _fetch(names: list[str], lang: Lang, server: str | None, advisor: str | None) -> ListRulesResponse:
    from npuscope.v1.advisor_pb2 import ListRulesRequest
    from npuscope_cli.rule_options import advise_request

    choices = advise_request(names, lang=lang)
    request = ListRulesRequest(language=choices.language, select=choices.select)
    if address := advisor or server:
        from npuscope_cli.mesh import open_mesh

        with open_mesh(None, server or address, advisor=address) as mesh:
            return mesh.client.advisor.ListRules(request)
    # The rules need no store, so none is opened or made.
    from npuscope_advisor.service import list_rules as list_local_rules

    return list_local_rules(request)
