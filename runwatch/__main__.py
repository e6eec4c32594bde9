from runwatch.cli import app

app(prog_name="runwatch")
