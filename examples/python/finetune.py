"""Trains MiniLM with LoRA to tell which file a line comes from, and writes it as tuned.onnx.

pip install 'tokenizers>=1' huggingface_hub
python finetune.py questions.txt complaints.txt praise.txt
"""

import random
import sys
from pathlib import Path

from embed import add_embedding, feeds_for, load_minilm, load_tokenizer

import weir
from weir import nn

BATCH, EPOCHS = 16, 2


def main(paths: list[Path]) -> None:
    examples = [
        (line, label)
        for label, path in enumerate(paths)
        for line in path.read_text("utf-8-sig").splitlines()
        if line.strip()
    ]
    random.Random(0).shuffle(examples)
    batches = [examples[first : first + BATCH] for first in range(0, len(examples), BATCH)]
    if len(batches) < 5:
        sys.exit(f"It takes at least {5 * BATCH} lines.")
    held_out, training = batches[: len(batches) // 5], batches[len(batches) // 5 :]

    graph = nn.add_lora(load_minilm(), ["*/query", "*/value"])
    inputs = graph.inputs
    logits = nn.Dense("head", len(paths))(add_embedding(graph))
    labels = weir.placeholder(graph, "labels", "int64", [None])
    accuracy = nn.accuracy(logits, labels)
    step = nn.minimize(nn.softmax_cross_entropy(logits, labels), nn.AdamW(2e-3))

    session, tokenizer = weir.Session(graph), load_tokenizer()

    def run(batch: list[tuple[str, int]], *targets: weir.Output) -> float:
        lines, classes = zip(*batch, strict=True)
        feeds = {**feeds_for(tokenizer, list(lines)), "labels": classes}
        return float(session.run(feeds, [accuracy], targets)[0])

    for epoch in range(1, EPOCHS + 1):
        for batch in training:
            run(batch, step)
        print(f"Epoch {epoch}: {sum(map(run, held_out)) / len(held_out):.0%} of unseen lines right")
    weir.save(weir.freeze(session, inputs, {"logits": logits}), "tuned.onnx")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main([Path(name) for name in sys.argv[1:]])
