"""The one engine: a game, some rows and a request go in, and a result comes out.

It alone checks options, takes the rows in chunks, reports progress and builds results.
"""

from nearshap._engine.game import Game, Keep, Play, Played
from nearshap._engine.outputs import Choice, Outputs
from nearshap._engine.request import DEFAULT_TOL, Request
from nearshap._engine.run import explain, explain_each, interactions, mean_interactions, sweep

__all__ = [
    "DEFAULT_TOL",
    "Choice",
    "Game",
    "Keep",
    "Outputs",
    "Play",
    "Played",
    "Request",
    "explain",
    "explain_each",
    "interactions",
    "mean_interactions",
    "sweep",
]
