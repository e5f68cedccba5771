"""Networks and fitted models as PyTorch modules. This needs the "torch" extra."""

from millpond.extras import require

require("torch", "torch")

from millpond.torch.models import ESNModule, ForecasterModule, RegressorModule, State, to_module  # noqa: E402
from millpond.torch.network import NetworkModule  # noqa: E402

__all__ = ["ESNModule", "ForecasterModule", "NetworkModule", "RegressorModule", "State", "to_module"]
