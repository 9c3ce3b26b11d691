"""Ways to judge an explanation, whichever explainer made it."""

from nearshap.metrics._lipschitz import Lipschitz, lipschitz
from nearshap.metrics._masking import mask
from nearshap.metrics._removal import Removal, removal, roar

__all__ = ["Lipschitz", "Removal", "lipschitz", "mask", "removal", "roar"]
