"""An exported model, on its own."""

import csv
import json
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from pydantic import BaseModel

from .generation import generate
from .images import read_image
from .inputs import ArrayInputs, CorpusInputs, Inputs
from .outputs import Outputs

_BATCH_SIZE = 256


class Preprocessing(BaseModel):
    """All that stands between raw data and the network."""

    inputs: Inputs
    outputs: Outputs


class Model:
    """The model whose files are in `folder`."""

    def __init__(self, folder: Path) -> None:
        preprocessing = Preprocessing.model_validate_json((folder / "preprocessing.json").read_bytes())
        self.inputs, self.outputs = preprocessing.inputs, preprocessing.outputs
        self.network = runpy.run_path(str(folder / "network.py"))["build"]().eval()
        self.network.load_state_dict(safetensors.torch.load_file(folder / "weights.safetensors"))

    def encode(self, samples: Any) -> NDArray[Any]:
        """Rows, image paths or an array as codes, which is also what the ONNX export takes."""
        inputs = self.inputs
        if isinstance(inputs, CorpusInputs):
            raise TypeError("this is a language model; call generate()")
        if not isinstance(inputs, ArrayInputs):
            return inputs.codes_of_rows(samples).astype(inputs.dtype)
        if inputs.kind == "images" and len(samples) and isinstance(samples[0], str | Path):
            samples = [read_image(Path(path), inputs.shape) for path in samples]
        return np.array(samples, inputs.dtype).reshape(len(samples), *inputs.shape)

    @torch.inference_mode()
    def predict(self, samples: Any) -> dict[str, Any]:
        """`predictions`, and for a classifier `classes` and `probabilities`, as the service gives them."""
        transform, classes = self.inputs.transform(), self.outputs.classes
        batches = torch.from_numpy(self.encode(samples)).split(_BATCH_SIZE)
        values = self.outputs.decode(torch.cat([self.network(transform(batch)) for batch in batches]))
        if classes is None:
            return {"predictions": values.tolist()}
        labels = [classes[index] for index in values.argmax(1).tolist()]
        return {"predictions": labels, "classes": classes, "probabilities": values.tolist()}

    def generate(self, prompt: str, length: int = 200, **sampling: Any) -> str:
        """The prompt and what follows it. Takes `temperature`, `top_k` and `seed`."""
        if not isinstance(self.inputs, CorpusInputs):
            raise TypeError("this is not a language model; call predict()")
        return prompt + generate(self.network, self.inputs.vocabulary, prompt, length, **sampling)

    def run(self, arguments: Sequence[str]) -> None:
        """Print the answer for a command line: a prompt, image files, or one .csv, .json or .npy file."""
        if not arguments:
            sys.exit("give a .csv, .json or .npy file, image files, or a language model's prompt")
        if self.inputs.kind == "corpus":
            return print(self.generate(" ".join(arguments)))
        samples: Any = arguments
        match (path := Path(arguments[0])).suffix.lower():
            case ".csv":
                with path.open(encoding="utf-8-sig", newline="") as file:
                    samples = list(csv.DictReader(file, restkey="", skipinitialspace=True))
            case ".json":
                samples = json.loads(path.read_bytes())
            case ".npy":
                samples = np.load(path)
        return print(json.dumps(self.predict(samples)))
