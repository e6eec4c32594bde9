"""The `runwatch` command."""

import typer

from runwatch.cli import demo, follow, models, replay
from runwatch.cli.common import with_plain_errors

app = typer.Typer(
    help="Stop, restart or retune an optimizer from a forecast of the gain still to come.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command(cls=follow.FollowCommand)(with_plain_errors(follow.follow))
for command in (demo.demo, replay.replay, models.collect, models.train, models.evaluate):
    app.command()(with_plain_errors(command))
