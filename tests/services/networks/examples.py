"""Whole networks: the manual's examples, and every preset."""

import json
from pathlib import Path

from schemas.layers.presets import PresetSpec
from schemas.specs import types_of

DOCUMENTED = {
    path.stem: json.loads(path.read_text()) for path in sorted(Path(__file__).parents[3].glob("docs/examples/*.json"))
}
PRESETS = {
    name: {"network": {"type": name, **spec.guide.example}, "input_shape": [2, 3, 64, 64]}
    for name, spec in types_of(PresetSpec).items()
}
NETWORKS = DOCUMENTED | PRESETS
