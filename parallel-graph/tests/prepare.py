"""Prepares the folder that the engine tests and the benchmark read from PARALLEL_GRAPH_DATA.

usage: prepare.py FOLDER [NODE_CASES]

Writes MiniLM and ResNet-18 with ONNX Runtime's outputs, laid out like ONNX's own test cases, and
two small decoders. Given an archive of those cases, also unpacks it and lists the ones that ONNX Runtime passes by itself.
"""

import ctypes
import os
import shutil
import sys
import tarfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import decoder
import numpy as np
import onnx
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

ort.set_default_logger_severity(4)
rng = np.random.default_rng(0)


def write_sets(folder, feeds):
    session = ort.InferenceSession(folder / "model.onnx")
    for index, feed in enumerate(feeds):
        data = folder / f"test_data_set_{index}"
        data.mkdir(exist_ok=True)
        outputs = session.run(None, {i.name: x for i, x in zip(session.get_inputs(), feed)})
        for kind, arrays in ("input", feed), ("output", outputs):
            for position, array in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(array), data / f"{kind}_{position}.pb")


def minilm(folder):
    def feed(batch, length):
        mask = np.ones((batch, length), np.int64)
        mask[1:, length * 2 // 3 :] = 0
        return rng.integers(1000, 30000, (batch, length)), mask, np.zeros_like(mask)

    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(model, folder / "model.onnx")
    write_sets(folder, [feed(*shape) for shape in [(1, 1), (1, 128), (2, 7), (3, 33)]])


def resnet(folder):
    """timm publishes the weights alone, so the graph is written here."""
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    nodes = []

    def node(op, *inputs, output=None, **attributes):
        output = output or f"{op}_{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [output], output, **attributes))
        return output

    def conv(x, name, norm, stride):
        pad = weights[f"{name}.weight"].shape[-1] // 2
        x = node("Conv", x, f"{name}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parts = "weight", "bias", "running_mean", "running_var"
        return node("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    x = node("Relu", conv("image", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{index}" for layer in range(1, 5) for index in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = node("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = conv(y, f"{block}.conv2", f"{block}.bn2", 1)
        if shrinks:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = node("Relu", node("Add", x, y))
    x = node("Flatten", node("GlobalAveragePool", x))
    node("Gemm", x, "fc.weight", "fc.bias", transB=1, output="logits")

    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["n", 1000])],
        [numpy_helper.from_array(w, name) for name, w in weights.items() if w.ndim],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights")
    shapes = [(1, 3, 224, 224), (2, 3, 64, 96)]
    write_sets(folder, [[rng.standard_normal(shape, np.float32)] for shape in shapes])


def run_case(session, inputs):
    """Goes through raw memory, since ONNX Runtime's NumPy interface lacks the narrow types."""
    names = [i.name for i in session.get_inputs()]
    if any("string" in value.type for value in session.get_inputs() + session.get_outputs()):
        return session.run(None, dict(zip(names, map(numpy_helper.to_array, inputs))))
    feed = {}
    for name, tensor in zip(names, inputs):
        raw = numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data
        feed[name] = ort.OrtValue.ortvalue_from_shape_and_type(list(tensor.dims), tensor.data_type)
        if raw:
            ctypes.memmove(feed[name].data_ptr(), raw, len(raw))
    outputs = []
    for value in session.run_with_ort_values(None, feed):
        size = value.tensor_size_in_bytes()
        raw = ctypes.string_at(value.data_ptr(), size) if size else b""
        tensor = TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=raw)
        outputs.append(numpy_helper.to_array(tensor))
    return outputs


def agrees(got, want):
    if got.shape != want.shape or got.dtype != want.dtype:
        return False
    if want.dtype.name not in ("float16", "bfloat16", "float32", "float64"):
        return got.tolist() == want.tolist() or got.tobytes() == want.tobytes()
    rtol = 2**-6 if want.dtype.name == "bfloat16" else 1e-3
    return np.allclose(got.astype(float), want.astype(float), rtol, 1e-7, equal_nan=True)


def passes(case):
    graph = onnx.load(case / "model.onnx").graph
    if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
        return False

    def load(kind, values):
        return [onnx.load_tensor(case / f"test_data_set_0/{kind}_{i}.pb") for i in range(len(values))]

    try:
        got = run_case(ort.InferenceSession(case / "model.onnx"), load("input", graph.input))
    except Exception:
        return False
    return all(map(agrees, got, map(numpy_helper.to_array, load("output", graph.output))))


def main(folder, archive=None):
    folder = Path(folder)
    for model in minilm, resnet:
        shutil.rmtree(folder / model.__name__, ignore_errors=True)
        (folder / model.__name__).mkdir(parents=True)
        model(folder / model.__name__)
    decoder.small(folder)
    if archive:
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
        passed = [case.name for case in sorted((folder / "node").iterdir()) if passes(case)]
        (folder / "onnxruntime-passes.txt").write_text("\n".join(passed))
        print(f"ONNX Runtime {ort.__version__} passes {len(passed)} node cases")


main(*sys.argv[1:])
