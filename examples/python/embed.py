"""Tells how alike sentences are, with MiniLM.

pip install 'tokenizers>=1' huggingface_hub
python embed.py 'A man plays the guitar.' 'Somebody makes music.' 'It is raining.'
"""

import itertools
import sys

from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Padding, Tokenizer

import weir

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


def load_minilm() -> weir.Graph:
    return weir.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))


def load_tokenizer() -> CompiledTokenizer:
    return Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()


def feeds_for(tokenizer: CompiledTokenizer, sentences: list[str]) -> dict[str, list[list[int]]]:
    encodings = tokenizer.encode_batch(sentences, padding=Padding())
    return {
        "input_ids": [encoding.ids for encoding in encodings],
        "attention_mask": [encoding.attention_mask for encoding in encodings],
        "token_type_ids": [encoding.type_ids for encoding in encodings],
    }


def add_embedding(graph: weir.Graph) -> weir.Output:
    """The mean of each sentence's tokens, without its padding."""
    mask = graph["attention_mask"].astype("float32")[..., None]
    return (graph["last_hidden_state"] * mask).sum(1) / mask.sum(1)


def main(sentences: list[str]) -> None:
    graph = load_minilm()
    means = add_embedding(graph)
    units = means * weir.ops.rsqrt((means * means).sum(1, keepdims=True))
    feeds = feeds_for(load_tokenizer(), sentences)
    (cosines,) = weir.Session(graph).run(feeds, [units @ units.T])
    for i, j in itertools.combinations(range(len(sentences)), 2):
        print(f"{cosines[i, j]:5.2f}  {sentences[i]}  |  {sentences[j]}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1:])
