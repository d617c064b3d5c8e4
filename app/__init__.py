"""The HTTP service and the command line."""

__version__ = "0.2.0"

# What child processes would otherwise each import: the first optimizer alone loads torch._dynamo, for over a second.
PRELOADED = (
    "torch._dynamo",
    "app.routers.calculators",
    "app.routers.jobs",
    "app.routers.predictions",
    "app.cli.main",
    "services.plots.canvas",
)
