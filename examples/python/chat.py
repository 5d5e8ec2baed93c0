"""Chats with SmolLM2 in the terminal.

optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct smollm2
pip install 'tokenizers>=1'
python chat.py smollm2/model.onnx smollm2/tokenizer.json
"""

import argparse
import sys

from tokenizers import CompiledTokenizer, Tokenizer

import weir


def answer(
    generator: weir.Generator, tokenizer: CompiledTokenizer, conversation: list[int]
) -> list[int]:
    stream = tokenizer.decode_stream(skip_special_tokens=True)
    return generator.generate(
        conversation,
        max_tokens=256,
        temperature=0.3,
        top_p=0.9,
        stop_tokens=tokenizer.encode("<|im_end|>").ids,
        on_token=lambda token: print(stream.step(token) or "", end="", flush=True),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("tokenizer")
    args = parser.parse_args()

    tokenizer = Tokenizer.from_file(args.tokenizer).compile()
    generator = weir.Generator(weir.load(args.model), capacity=8192)
    # The generator is given all of it each time, and computes only what is new.
    conversation = tokenizer.encode(
        "<|im_start|>system\nYou are a helpful assistant.<|im_end|>"
    ).ids
    print("> ", end="", flush=True)
    for line in sys.stdin:
        turn = f"\n<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
        conversation += tokenizer.encode(turn).ids
        conversation += answer(generator, tokenizer, conversation)
        print("\n> ", end="", flush=True)


if __name__ == "__main__":
    main()
