#!/usr/bin/env bash
# Runs the training examples on tiny data.
set -euo pipefail
source tests/examples/idx_files.sh
programs="$PWD/examples/training"
weir="$PWD/tools/weir"
cd "$TEST_TMPDIR"

# fails_with TEXT COMMAND...
fails_with() {
  if "${@:2}" 2>error.txt; then return 1; fi
  grep -F "$1" error.txt
}

echo "Fashion-MNIST: plain and gzipped files teach it the same, and it goes on from a checkpoint."
mkdir plain && write_part plain/train && write_part plain/t10k
cp -r plain zipped && gzip zipped/*
"$programs/fashion_mnist" plain --out a --epochs 30 | grep 'epoch 30 .* test accuracy 100.00%'
"$programs/fashion_mnist" zipped --out b --epochs 30 >/dev/null
cmp a/checkpoint.safetensors b/checkpoint.safetensors
"$programs/fashion_mnist" plain --out a --epochs 31 | grep 'Going on after epoch 30'
"$weir" inspect a/frozen.pb | grep 'logits.*float32\[?,10\]'

echo "Bad files are named."
fails_with "neither train-images-idx3-ubyte nor" "$programs/fashion_mnist" a
truncate -s -4 zipped/t10k-labels-idx1-ubyte.gz
fails_with "t10k-labels-idx1-ubyte.gz: it is truncated" "$programs/fashion_mnist" zipped
echo '<html>' >plain/train-labels-idx1-ubyte
fails_with "not an IDX file" "$programs/fashion_mnist" plain

echo "The LSTM learns a text that needs its state."
for _ in {1..120}; do printf 'aab '; done >text.txt
"$programs/char_lstm" text.txt --epochs 15 --sample 24 --temperature 0.1 | grep -x 'aab aab aab aab aab aab '
fails_with "Cannot open" "$programs/char_lstm" missing.txt

echo "The experts learn, though some get no rows."
"$programs/experts" experts.pb --rounds 2 | grep -E 'round 2 .* loss 0\.0.* no rows in [1-9]'
"$weir" inspect experts.pb | grep DynamicStitch
