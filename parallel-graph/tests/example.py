"""Checks the `run` and `generate` examples against NumPy and ONNX Runtime.

usage: example.py FOLDER_OF_BINARIES
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


def run(model, arrays, *options, save=np.savez):
    save("in.npz", **arrays)
    command = [binary, model, "in.npz", "out.npz", *options]
    return subprocess.run(command, capture_output=True, text=True)


def every_kind_of_array_comes_back():
    grid = np.arange(24).reshape(2, 3, 4)
    arrays = {f"a/{kind}": grid.astype(kind) for kind in "? i1 u2 i4 i8 f2 f4 f8".split()}
    arrays |= {"columns": grid.T, "swapped": grid.astype(">f4"), "scalar": np.array(1.5)}
    arrays |= {"empty": np.zeros((0, 2)), "words": np.array(["", "héllo"])}
    kinds = {name: helper.np_dtype_to_tensor_dtype(a.dtype.newbyteorder("=")) for name, a in arrays.items()}
    values = [helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
    graph = helper.make_graph([], "same", values, values)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "same.onnx")
    for save in np.savez, np.savez_compressed:
        run("same.onnx", arrays, save=save).check_returncode()
        for name, array in arrays.items():
            np.testing.assert_array_equal(np.load("out.npz")[name], array.astype(array.dtype.newbyteorder("=")), strict=True)


def mistakes_are_named_and_nothing_is_lost():
    def fails(cause, *arguments):
        result = subprocess.run([binary, *arguments], capture_output=True, text=True)
        assert result.returncode == 1 and cause in result.stderr, result

    header = '<ir_version: 8, opset_import: ["" : 17]>'
    onnx.save(onnx.parser.parse_model(header + "g (float[n] x) => (float[n] y) { y = Neg(x) }"), "neg.onnx")
    x, files = np.ones(100_000, "f4"), ("neg.onnx", "in.npz", "out.npz")
    for arrays, cause in [
        ({"X": x}, "no input `X`; it takes x"),
        ({"x": x, "labels": x}, "no input `labels`"),
        ({}, "got nothing"),
        ({"x": x.astype(object)}, "Python objects"),
    ]:
        np.savez("in.npz", **arrays)
        fails(cause, *files)

    run("neg.onnx", {"x": x}, "--devices", "Tract, ort").check_returncode()
    fails('"--device" is unknown', *files, "--device", "ort")
    fails('"ort"]', *files, "--devices", "tract,", "ort")
    fails("in.npz: invalid model", "in.npz", "neg.onnx", "out.npz")
    fails("overwritten", "neg.onnx", "in.npz", "./neg.onnx")
    fails("overwritten", *files, "--dot", "in.npz")
    np.save("x.npy", x)
    fails("numpy.savez", "neg.onnx", "x.npy", "out.npz")

    damaged = bytearray(Path("in.npz").read_bytes())
    damaged[len(damaged) // 2] ^= 64
    Path("in.npz").write_bytes(damaged)
    fails("checksum", *files)
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.writestr("x.npy", Path("x.npy").read_bytes() + bytes(4))
    fails("more data", *files)

    onnx.save(onnx.parser.parse_model(header + "g (string[n] x) => (string[n] y) { y = Identity(x) }"), "text.onnx")
    run("text.onnx", {"x": np.array(["é".encode(), b"abc"])}, "--devices", "ort").check_returncode()
    assert np.load("out.npz")["y"].tolist() == ["é", "abc"]


def a_function_runs_and_cannot_read_outside_the_folder():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        main (float[n] x) => (float[n] y) { a = local.Leak <slope = 0.5> (x)  y = Neg(a) }
        <domain: "local", opset_import: ["" : 17]>
        Leak <slope> (x) => (y) {
            one = Constant <value = float {1}> ()
            a = Add(x, one)
            y = LeakyRelu <alpha: float = @slope> (a)
        }""")
    arrays = {"x": np.array([-5, 1], "f4")}
    onnx.save(model, "function.onnx")
    run("function.onnx", arrays, "--devices", "tract,ort").check_returncode()
    assert np.load("out.npz")["y"].tolist() == [2, -2]

    one = model.functions[0].node[0].attribute[0].t
    one.data_location = onnx.TensorProto.EXTERNAL
    one.external_data.add(key="location", value="../weights")
    Path("function.onnx").write_bytes(model.SerializeToString())
    assert "outside the model's folder" in run("function.onnx", arrays).stderr


def minilm_agrees_with_onnxruntime():
    def load(name):
        return numpy_helper.to_array(onnx.load_tensor(minilm / f"test_data_set_2/{name}.pb"))

    names = "input_ids", "attention_mask", "token_type_ids"
    arrays = {name: load(f"input_{index}") for index, name in enumerate(names)}
    run(minilm / "model.onnx", arrays, "--devices", "ort,tract", "--dot", "m.dot").check_returncode()
    np.testing.assert_allclose(np.load("out.npz")["last_hidden_state"], load("output_0"), atol=1e-4)
    assert "0: ort" in Path("m.dot").read_text()

    wrong = run(minilm / "model.onnx", arrays | {"input_ids": np.zeros((2, 7))})
    assert wrong.returncode == 1 and "`input_ids`" in wrong.stderr and "f64[2, 7]" in wrong.stderr


def placements_are_compared_and_failures_saved():
    header = '<ir_version: 8, opset_import: ["" : 17]> g (float[n] x, int64[1] at) => (float[1] y)'
    onnx.save(onnx.parser.parse_model(header + "{ a = Tanh(x)  y = Gather(a, at) }"), "pick.onnx")
    x = np.array([np.nan, 2], "f4")
    assert "every node agrees with ort" in run("pick.onnx", {"x": x, "at": [1]}, "--compare", "ort").stdout
    assert "index 5" in run("pick.onnx", {"x": x, "at": [5]}, "--failures", "failed").stderr
    [saved] = Path("failed").iterdir()
    assert [node.op_type for node in onnx.load(saved).graph.node] == ["Tanh", "Gather"]


def text_is_generated_alike_on_each_engine():
    def generate(model, *arguments):
        command = [binary.with_name("generate"), model / "model.onnx", data / "small-plain/tokenizer.json"]
        return subprocess.run([*command, *arguments], capture_output=True, text=True)

    a, b = (generate(data / "small-fused", "Héllo", "--tokens", "9", "--devices", d) for d in ("tract", "ort"))
    assert a.stdout == b.stdout and a.stdout.startswith("Héllo") and len(a.stdout) > 15, (a, b)
    assert "9 steps" in a.stderr and "plans compiled: 1" in a.stderr
    assert "no tokens" in generate(data / "small-plain", "").stderr
    assert "not a decoder" in generate(minilm, "Hello").stderr


binary = Path(sys.argv[1]).resolve() / "run"
data = Path(os.environ["PARALLEL_GRAPH_DATA"]).resolve()
minilm = data / "minilm"
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    every_kind_of_array_comes_back()
    mistakes_are_named_and_nothing_is_lost()
    a_function_runs_and_cannot_read_outside_the_folder()
    minilm_agrees_with_onnxruntime()
    placements_are_compared_and_failures_saved()
    text_is_generated_alike_on_each_engine()
