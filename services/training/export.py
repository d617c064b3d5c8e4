"""A trained model as files that work without modelmath."""

import inspect
import io
import logging
import re
import warnings
import zipfile
from importlib import import_module, metadata, util
from pathlib import Path

import torch
from torch import nn

from schemas.errors import InvalidInput
from schemas.predictions import ExportFormat
from services.networks.export import module_source
from services.preprocessing.inputs import TableInputs
from services.training.model import TrainedModel

_REQUIRED = ("chardet", "numpy", "pillow", "polars", "pydantic", "python-calamine", "safetensors", "torch")
_OWN_IMPORT = re.compile(r"^from ((?:schemas|services)\.[\w.]+) import", re.MULTILINE)
_ROOT = "model_code"  # our packages go under this one, so that they hide none of the user's

_SCRIPT = '''"""Run this with files to predict, or import `model` from it. README.md has examples."""

import sys
from pathlib import Path

from model_code.services.preprocessing.standalone import Model

model = Model(Path(__file__).parent)

if __name__ == "__main__":
    model.run(sys.argv[1:])
'''

_README = """# A model trained with modelmath

    pip install -r requirements.txt
    python predict.py {argument}

Or from Python, in this folder:

    from predict import model
    {call}

`network.py` builds the network, `weights.safetensors` holds its weights, and `preprocessing.json` what was fitted
to the data: columns, vocabulary, scaling and classes. `model_code` is the service's own code for reading files,
so each gets the service's answer. `model.encode(...)` gives the input of the ONNX export.
"""
_ROWS = ("rows.csv", 'model.predict([{"a column": 1.5, "another": "a value"}])')
_USAGE = {
    "array": ("samples.npy", "model.predict(batch_of_samples)"),
    "corpus": ('"A prompt"', 'model.generate("A prompt", length=200, temperature=0.8)'),
    "images": ("one.jpg two.png", 'model.predict(["one.jpg", "two.png"])'),
    "table": _ROWS,
    "text": _ROWS,
}


def _runtime_files() -> dict[str, str]:
    """The source of `standalone`, and of every module of ours that it needs."""
    files, waiting = {}, ["services.preprocessing.standalone"]
    while waiting:
        name = waiting.pop()
        if (path := f"{_ROOT}/{name.replace('.', '/')}.py") not in files:
            source = Path(inspect.getfile(import_module(name))).read_text(encoding="utf-8")
            files[path] = _OWN_IMPORT.sub(rf"from {_ROOT}.\1 import", source)
            waiting += _OWN_IMPORT.findall(source)
    return {f"{folder}/__init__.py": "" for path in files for folder in Path(path).parents[:-1]} | files


def _python(model: TrainedModel) -> bytes:
    argument, call = _USAGE[model.card.inputs.kind]
    files: dict[str, str | bytes] = {
        "README.md": _README.format(argument=argument, call=call),
        "requirements.txt": "".join(f"{name}>={metadata.version(name).partition('+')[0]}\n" for name in _REQUIRED),
        "predict.py": _SCRIPT,
        "network.py": module_source(model.card.plan),
        "weights.safetensors": model.to_bytes(),
        "preprocessing.json": model.card.model_dump_json(include={"inputs", "outputs"}, indent=1),
        **_runtime_files(),
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content)  # undated, so that a model always gives the same bytes
    return buffer.getvalue()


class _Whole(nn.Module):
    """All of a model that is arithmetic: from codes to probabilities, or to the target's own units."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.transform, self.network, self.outputs = model.card.inputs.transform(), model.network, model.card.outputs
        self.scale = self.outputs.scale() if self.outputs.scaling else None

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        return self.outputs.decode(self.network(self.transform(codes)), self.scale)


def _first_cause(error: BaseException) -> str:
    """The exporter wraps an error many times over, and only the innermost names the operation."""
    return _first_cause(error.__cause__) if error.__cause__ else str(error).partition("\n")[0][:200]


def _onnx(model: TrainedModel) -> bytes:
    if util.find_spec("onnxscript") is None:
        raise InvalidInput('this service was installed without ONNX; install it with the extra "onnx"', "/format")
    inputs = model.card.inputs
    shape = [inputs.transform().code_count] if isinstance(inputs, TableInputs) else inputs.shape
    logging.disable(logging.ERROR)  # the exporter reports on torchvision, and on each thing that it tries
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Whole(model).eval(),
                (torch.ones(2, *shape, dtype=getattr(torch, inputs.dtype)),),
                input_names=["input"],
                output_names=["predictions" if model.card.outputs.scaling else "probabilities"],
                dynamic_shapes=({0: "batch"},),
                external_data=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        detail = f"torch can't write this network as ONNX ({_first_cause(error)}); use python"
        raise InvalidInput(detail, "/format") from None
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    program.model.metadata_props["modelmath"] = model.card.model_dump_json(include={"inputs", "outputs"})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # they hold stack traces, with this server's paths
    return bytes(program.model_proto.SerializeToString())


def export(model: TrainedModel, form: ExportFormat) -> bytes:
    return {"safetensors": TrainedModel.to_bytes, "onnx": _onnx, "python": _python}[form](model)
