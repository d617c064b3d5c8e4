"""An exported model, on its own."""

import argparse
import json
import runpy
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel

from schemas.datasets import UploadOptions
from schemas.errors import ModelmathError
from schemas.limits import Limits
from schemas.tensors import Array
from services.preprocessing.answers import answer
from services.preprocessing.encoding import Encoded, Encoder
from services.preprocessing.generation import generate
from services.preprocessing.inputs import ArrayInputs, CorpusInputs, Inputs
from services.preprocessing.outputs import Outputs
from services.readers.archives import File

_BATCH_SIZE = 256
_NO_LIMITS = Limits(max_dataset_bytes=sys.maxsize)


class Preprocessing(BaseModel):
    """All that stands between raw data and the network."""

    inputs: Inputs
    outputs: Outputs


class Model:
    """The model whose files are in `folder`."""

    def __init__(self, folder: Path) -> None:
        preprocessing = Preprocessing.model_validate_json((folder / "preprocessing.json").read_bytes())
        self.inputs, self.outputs = preprocessing.inputs, preprocessing.outputs
        self.transform = self.inputs.transform()
        self.network = runpy.run_path(str(folder / "network.py"))["build"]().eval()
        self.network.load_state_dict(safetensors.torch.load_file(folder / "weights.safetensors"))

    def _encoded(self, samples: Any, include: Sequence[str], options: Mapping[str, Any]) -> Encoded:
        if isinstance(self.inputs, CorpusInputs):
            raise TypeError("this is a language model; call generate()")
        encoder = Encoder(self.inputs, _NO_LIMITS, UploadOptions(**options), include)
        samples = [samples] if isinstance(samples, str | Path) else samples
        if len(samples) and isinstance(samples[0], str | Path):
            paths = list(map(Path, samples))
            if not (isinstance(self.inputs, ArrayInputs) and paths[0].suffix.lower() == ".json"):
                return encoder.files(list(map(File.at, paths)))
            samples = json.loads(paths[0].read_bytes())
        has_rows = isinstance(samples[0], Mapping) if len(samples) else not isinstance(self.inputs, ArrayInputs)
        return encoder.rows(samples) if has_rows else encoder.array(np.asarray(samples))

    def encode(self, samples: Any, **options: Any) -> Array:
        """Rows, files or an array as codes, which is what the ONNX export takes."""
        return self._encoded(samples, (), options).codes.astype(self.inputs.dtype)

    @torch.inference_mode()
    def _run(self, codes: Array) -> torch.Tensor:
        batches = torch.from_numpy(codes.astype(self.inputs.dtype)).split(_BATCH_SIZE)
        return torch.cat([self.network(self.transform(batch)) for batch in batches])

    def predict(
        self, samples: Any, top_k: int | None = None, include: Sequence[str] = (), **options: Any
    ) -> dict[str, Any]:
        """The service's reply for rows, an array, or the paths of files. `options` say how to read those."""
        reply = answer(self.inputs, self.outputs, self._run, self._encoded(samples, include, options), top_k)
        reply["warnings"] = [warning.model_dump() for warning in reply["warnings"]]
        return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in reply.items()}

    def generate(self, prompt: str, length: int = 200, **sampling: Any) -> str:
        """The prompt and what follows it. Takes `temperature`, `top_k` and `seed`."""
        if not isinstance(self.inputs, CorpusInputs):
            raise TypeError("this is not a language model; call predict()")
        return prompt + generate(self.network, self.inputs.vocabulary, prompt, length, **sampling)

    def run(self, arguments: Sequence[str]) -> None:
        """Print the answer for a command line: files to predict, or a language model's prompt."""
        if self.inputs.kind == "corpus":
            return print(self.generate(" ".join(arguments))) if arguments else sys.exit("give a prompt")
        parser = argparse.ArgumentParser(description="Predict files, and print the reply as JSON.")
        parser.add_argument("files", nargs="+", help="tables, images or arrays")
        parser.add_argument("--options", type=json.loads, default={}, help='how to read them, such as {"decimal": ","}')
        parser.add_argument("--top-k", type=int, help="give so many likeliest classes")
        parser.add_argument("--include", action="append", default=[], metavar="COLUMN", help="send this column back")
        given = parser.parse_args(arguments)
        try:
            return print(json.dumps(self.predict(given.files, given.top_k, given.include, **given.options)))
        except (ModelmathError, OSError, ValueError) as error:
            sys.exit(f"Error: {error}")
