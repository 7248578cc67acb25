"""Writes Llama-style decoders with a growing key-value cache as ONNX models.

usage: decoder.py FOLDER

Writes SmolLM2-135M-Instruct twice: in standard ops as `smol-plain`, and with ONNX Runtime's fused
ops as `smol-fused`. Each folder gets `model.onnx`, its weights and `tokenizer.json`.
"""

import json
import shutil
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import safetensors
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

POSITIONS = 2048


class Decoder:
    def __init__(self, config, weights, fused):
        self.config, self.weights, self.fused = config, weights, fused
        self.heads, self.groups = config["num_attention_heads"], config["num_key_value_heads"]
        self.size = config["hidden_size"] // self.heads
        self.nodes, self.constants = [], []

    def op(self, kind, *operands, outputs=None, **attributes):
        """An operand that is not a name becomes a constant."""
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        outputs = outputs or [f"{kind}_{len(self.nodes)}"]
        self.nodes.append(helper.make_node(kind, names, outputs, outputs[0], **attributes))
        return outputs[0]

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def linear(self, x, name):
        return self.op("MatMul", x, self.weights[f"{name}.weight"].T)

    def norm(self, x, name):
        op, scale, epsilon = self.op, self.weights[f"{name}.weight"], self.config["rms_norm_eps"]
        if self.fused:
            return op("SimplifiedLayerNormalization", x, scale, axis=-1, epsilon=epsilon)
        power = op("ReduceMean", op("Pow", x, 2.0), axes=[-1])
        return op("Mul", op("Div", x, op("Sqrt", op("Add", power, epsilon))), scale)

    def context(self):
        """What every layer's attention reads beside its own projections."""
        op = self.op
        rates = self.config["rope_theta"] ** -(np.arange(0, self.size, 2) / self.size)
        angles = np.arange(POSITIONS)[:, None] * rates
        new, total = (op("Gather", op("Shape", x), 1) for x in ("input_ids", "attention_mask"))
        if self.fused:
            last = op("Sub", op("ReduceSum", "attention_mask", [1], keepdims=0), 1)
            lengths = [op("Cast", x, to=TensorProto.INT32) for x in (last, total)]
            return *lengths, *(self.constant(f(angles)) for f in (np.cos, np.sin))
        positions = op("Range", op("Sub", total, new), total, 1)
        earlier = op("LessOrEqual", op("Range", 0, total, 1), op("Unsqueeze", positions, [1]))
        given = op("Unsqueeze", op("Cast", "attention_mask", to=TensorProto.BOOL), [1, 2])
        bias = op("Where", op("And", earlier, given), 0.0, -1e30)
        return bias, *(op("Gather", f(np.hstack([angles] * 2)), positions) for f in (np.cos, np.sin))

    def attend(self, q, k, v, past, present, context):
        op, size = self.op, self.size
        if self.fused:
            settings = dict(num_heads=self.heads, kv_num_heads=self.groups, do_rotary=1)
            outputs = [f"{q}_attended", *present]
            return op("GroupQueryAttention", q, k, v, *past, *context, outputs=outputs, domain="com.microsoft", **settings)
        bias, cos, sin = context

        def rotate(x):
            low, high = (op("Slice", x, [start], [start + size // 2], [3]) for start in (0, size // 2))
            return op("Add", op("Mul", x, cos), op("Mul", op("Concat", op("Neg", high), low, axis=3), sin))

        def remember(x, past, present):
            x = op("Unsqueeze", op("Concat", past, x, axis=2, outputs=[present]), [2])
            return op("Reshape", op("Expand", x, [1, 1, self.heads // self.groups, 1, 1]), [0, self.heads, -1, size])

        q, k, v = (op("Transpose", op("Reshape", x, [0, 0, -1, size]), perm=[0, 2, 1, 3]) for x in (q, k, v))
        k, v = map(remember, (rotate(k), v), past, present)
        scores = op("MatMul", rotate(q), op("Transpose", k, perm=[0, 1, 3, 2]))
        shares = op("Softmax", op("Add", op("Mul", scores, size**-0.5), bias), axis=-1)
        return op("Reshape", op("Transpose", op("MatMul", shares, v), perm=[0, 2, 1, 3]), [0, 0, -1])

    def save(self, folder):
        op, declare = self.op, helper.make_tensor_value_info
        embedding = self.weights["model.embed_tokens.weight"]
        inputs = [declare("input_ids", TensorProto.INT64, ["batch", "new"])]
        inputs += [declare("attention_mask", TensorProto.INT64, ["batch", "total"])]
        outputs = [declare("logits", TensorProto.FLOAT, ["batch", "new", len(embedding)])]
        x, context = op("Gather", embedding, "input_ids"), self.context()
        for index in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{index}"
            past, present = ([f"{when}.{index}.{part}" for part in ("key", "value")] for when in ("past_key_values", "present"))
            inputs += [declare(name, TensorProto.FLOAT, ["batch", self.groups, "past", self.size]) for name in past]
            outputs += [declare(name, TensorProto.FLOAT, ["batch", self.groups, "total", self.size]) for name in present]
            y = self.norm(x, f"{layer}.input_layernorm")
            y = self.attend(*(self.linear(y, f"{layer}.self_attn.{part}_proj") for part in "qkv"), past, present, context)
            x = op("Add", x, self.linear(y, f"{layer}.self_attn.o_proj"))
            y = self.norm(x, f"{layer}.post_attention_layernorm")
            gate, up = (self.linear(y, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
            y = op("Mul", op("Mul", gate, op("Sigmoid", gate)), up)
            x = op("Add", x, self.linear(y, f"{layer}.mlp.down_proj"))
        op("MatMul", self.norm(x, "model.norm"), embedding.T, outputs=["logits"])

        graph = helper.make_graph(self.nodes, "decoder", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        model = helper.make_model(graph, ir_version=8, opset_imports=opsets)
        onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights")


def download(name):
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name))


def save_both(config, weights, folder, name):
    for form in "plain", "fused":
        Decoder(config, weights, form == "fused").save(folder / f"{name}-{form}")
        shutil.copyfile(download("tokenizer.json"), folder / f"{name}-{form}/tokenizer.json")


def small(folder):
    """Two narrow layers of random weights, with SmolLM2's vocabulary."""
    config = json.loads(download("config.json").read_text())
    config |= dict(hidden_size=64, num_attention_heads=4, num_key_value_heads=2, num_hidden_layers=2)
    shapes = {"model.embed_tokens": (config["vocab_size"], 64), "model.norm": (64,)}
    parts = {"input_layernorm": (64,), "post_attention_layernorm": (64,), "mlp.down_proj": (64, 512)}
    parts |= {f"self_attn.{part}_proj": (32 if part in "kv" else 64, 64) for part in "qkvo"}
    parts |= {f"mlp.{part}_proj": (512, 64) for part in ("gate", "up")}
    shapes |= {f"model.layers.{index}.{part}": shape for index in range(2) for part, shape in parts.items()}
    rng = np.random.default_rng(0)
    weights = {f"{name}.weight": rng.normal(len(shape) == 1, 0.15, shape) for name, shape in shapes.items()}
    save_both(config, weights, folder, "small")


def smol(folder):
    tensors = safetensors.deserialize(download("model.safetensors").read_bytes())
    weights = {name: np.frombuffer(t["data"], ml_dtypes.bfloat16).reshape(t["shape"]) for name, t in tensors}
    save_both(json.loads(download("config.json").read_text()), weights, folder, "smol")


if __name__ == "__main__":
    smol(Path(sys.argv[1]))
