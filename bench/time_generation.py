"""Times a prompt and the tokens after it on one peer, and prints what `weir generate --json` does.

The first prompt only warms the peer up, and is what `start_ms` includes.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import onnxruntime_genai
from time_model import memory_mib

# It gives the greedy tokens after a prompt, for as long as it is asked.
Decoder = Callable[[Any], Iterator[int]]


def onnx_runtime(model: Path, threads: int) -> Decoder:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    inputs = {given.name: given.shape for given in session.get_inputs()}
    outputs = [given.name.replace("present", "past_key_values") for given in session.get_outputs()]

    def decode(ids: Any) -> Iterator[int]:
        caches = {name: shape for name, shape in inputs.items() if name.startswith("past")}
        values = {name: np.zeros((1, s[1], 0, s[3]), np.float32) for name, s in caches.items()}
        length = 0
        while True:
            values["input_ids"] = ids[None]
            values["position_ids"] = np.arange(length, length := length + len(ids))[None]
            values["attention_mask"] = np.ones((1, length), np.int64)
            results = session.run(None, {name: values[name] for name in inputs})
            values = dict(zip(outputs, results, strict=True))
            ids = values["logits"][:, -1].argmax(1)
            yield int(ids[0])

    return decode


def genai_config(model: Path, threads: int) -> dict[str, Any]:
    """What the builder would have written beside the model."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    inputs = {given.name: given.shape for given in session.get_inputs()}
    _, groups, _, depth = inputs["past_key_values.0.key"]
    decoder = {
        "filename": model.name,
        "session_options": {"intra_op_num_threads": threads},
        "head_size": depth,
        "num_key_value_heads": groups,
        "num_hidden_layers": sum(name.endswith(".key") for name in inputs),
        "inputs": {
            "past_key_names": "past_key_values.%d.key",
            "past_value_names": "past_key_values.%d.value",
        },
        "outputs": {
            "present_key_names": "present.%d.key",
            "present_value_names": "present.%d.value",
        },
    }
    vocabulary = session.get_outputs()[0].shape[-1]
    about = {"type": "llama", "context_length": 8192, "vocab_size": vocabulary, "decoder": decoder}
    return {"model": about | {"eos_token_id": vocabulary - 1, "pad_token_id": vocabulary - 1}}


def genai(model: Path, config: dict[str, Any], capacity: int) -> Decoder:
    """With one buffer for the past and the present, which is its fastest setting."""
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        for file in model.parent.glob(f"{model.name}*"):
            Path(folder, file.name).hardlink_to(file)
        Path(folder, "genai_config.json").write_text(json.dumps(config))
        loaded = onnxruntime_genai.Model(folder)

    def decode(ids: Any) -> Iterator[int]:
        settings = onnxruntime_genai.GeneratorParams(loaded)
        settings.set_search_options(max_length=capacity + 1, past_present_share_buffer=True)
        generator = onnxruntime_genai.Generator(loaded, settings)
        generator.append_tokens(ids.astype(np.int32))
        while True:
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return decode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["onnxruntime", "genai"])
    parser.add_argument("model", type=Path)
    parser.add_argument("prompt", type=Path)
    parser.add_argument("tokens", type=int)
    parser.add_argument("threads", type=int)
    args = parser.parse_args()
    prompt = np.load(args.prompt)
    with ProcessPoolExecutor(1) as apart:  # So that it counts towards no figure.
        config = apart.submit(genai_config, args.model, args.threads).result()
    imported, start = memory_mib("VmRSS"), time.perf_counter()
    if args.peer == "genai":
        decode = genai(args.model, config, len(prompt) + args.tokens)
    else:
        decode = onnx_runtime(args.model, args.threads)
    next(decode(prompt))
    stamps, tokens = [time.perf_counter()], []
    for _, token in zip(range(args.tokens), decode(prompt), strict=False):
        tokens.append(token)
        stamps.append(time.perf_counter())
    first, *later = 1000 * np.diff(stamps)
    figures = {"start_ms": 1000 * (stamps[0] - start), "prompt_ms": first, "tokens": tokens}
    peak = memory_mib("VmHWM") - imported
    print(json.dumps(figures | {"token_ms": statistics.median(later), "peak_rss_mb": peak}))


if __name__ == "__main__":
    main()
