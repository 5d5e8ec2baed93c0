#!/usr/bin/env bash
# Runs the examples under mpirun, on tiny data.
set -euo pipefail
source tests/examples/idx_files.sh
source tests/mpi/launch.sh

echo "The manual shows the small example's own code, which prints what its last comment says."
diff examples/train_mpi.cc <(sed -n '/^```cpp$/,/^```$/{/^```$/q;/^```/!p}' docs/distributed.md)
printed="$(launch 2 examples/train_mpi)"
[[ $printed == "$(sed -n 's|.*std::cout.*// ||p' examples/train_mpi.cc)" ]]

alone=("$PWD/examples/training/fashion_mnist" data --threads 1)
ranks=("${alone[0]}_mpi" data --threads 1)
cd "$TEST_TMPDIR"
mkdir data && write_part data/train && write_part data/t10k

# same_losses LOG LOG: both have the same epochs, with losses that differ by rounding at most.
same_losses() {
  losses() { sed -n 's/.*epoch *\([0-9]*\) .* loss \([0-9.]*\) .*/\1 \2/p' "$1"; }
  paste <(losses "$1") <(losses "$2") |
    awk '{ print } $1 != $3 || ($2 - $4) ^ 2 > 0.002 ^ 2 { bad = 1 } END { exit bad || NR == 0 }'
}

echo "Only one of the two programs links MPI."
ldd "${ranks[0]}" | grep libmpi
if ldd "${alone[0]}" | grep libmpi; then exit 1; fi

echo "Three ranks, whose shards are uneven, learn what one process does. Only rank 0 reports."
"${alone[@]}" --out one --epochs 4 >one.log
launch 3 -outfile-pattern 'rank_%r.log' "${ranks[@]}" --out three --epochs 4
same_losses one.log rank_0.log
[[ ! -s rank_1.log && ! -s rank_2.log ]]
[[ $(find three -name 'events*' | wc -l) == 1 && -s three/frozen.pb ]]

echo "Their checkpoint goes on with two ranks, and then without MPI."
"${alone[@]}" --out one --epochs 6 >one.log
launch 2 "${ranks[@]}" --out three --epochs 6 >two.log
grep 'Going on after epoch 4' two.log
same_losses one.log two.log
"${alone[@]}" --out three --epochs 7 | grep 'Going on after epoch 6'

echo "A rank may have an empty shard."
mkdir few && cp data/t10k* few
printf '\0\0\10\1\0\0\0\2\0\1' >few/train-labels-idx1-ubyte
printf '\0\0\10\3\0\0\0\2\0\0\0\34\0\0\0\34' >few/train-images-idx3-ubyte
head -c $((2 * 784)) /dev/zero | tr '\0' '\100' >>few/train-images-idx3-ubyte
"${alone[0]}" few --out few_one --epochs 4 >one.log
launch 3 "${ranks[0]}" few --threads 1 --out few_three --epochs 4 >three.log
same_losses one.log three.log

for victim in 0 1; do
  echo "When rank $victim is killed the job fails, and its last checkpoint is whole."
  out="killed_$victim"
  launch 2 sh -c 'echo $$ >"pid_$PMI_RANK" && exec "$@"' sh "${ranks[@]}" --out "$out" \
    --epochs 1000000 &>"$out.log" &
  until [[ -e $out/checkpoint.safetensors ]]; do kill -0 $! && sleep 0.01 || exit 1; done
  kill -KILL "$(<"pid_$victim")"
  if wait $!; then exit 1; fi
  launch 3 "${ranks[@]}" --out "$out" --epochs 1 | grep 'Going on after epoch'
done
