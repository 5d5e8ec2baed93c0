#!/usr/bin/env bash
# Runs the cases under mpirun. A job that hangs is ended by the test's own time limit.
set -euo pipefail
source tests/mpi/launch.sh
cases=tests/mpi/cases
logs="$TEST_TMPDIR/logs"
trap '(($? == 0)) || tail -n +1 "$logs"/*' EXIT

# run RANKS FILTER: each rank's output has a file of its own, so that no line is broken up.
run() {
  echo "$2, with $1 ranks"
  rm -rf "$logs" && mkdir "$logs"
  launch "$1" -outfile-pattern "$logs/out_%r" -errfile-pattern "$logs/err_%r" \
    "$cases" --gtest_filter="$2" --gtest_brief=1 &>"$logs/launcher"
}

# passes RANKS FILTER: some cases run, and pass on every rank.
passes() {
  run "$@"
  [[ $(grep -l 'PASSED  \] [1-9]' "$logs"/out_* | wc -l) == "$1" ]]
}

# fails RANKS CASE TEXT: the job ends with a failure, and prints the text.
fails() {
  if run "$1" "$2"; then return 1; fi
  grep -qF "$3" "$logs"/*
}

passes 1 'Ops.*:Training.*'
for ranks in 2 3 4; do passes "$ranks" 'Ops.*:Training.*:Ranks.*:Unlike.*'; done
passes 2 'Gpu.*'

# Each of these ends the job's collectives, so it needs a job of its own.
faults="$("$cases" --gtest_list_tests --gtest_filter='OutOfStep.*:Joining.*' |
  awk '/^[A-Za-z]+\.$/ { suite = $1 } /^  / { print suite $1 }')"
[[ $faults ]]
for fault in $faults; do passes 3 "$fault"; done

fails 2 Ending.OneRankReturnsEarly \
  "rank 1: the ranks are out of step: rank 0 is at the start of step 2 of 'optimizer'; rank 1 is at the end of the program"
fails 2 Ending.OneRankExitsWithAFailure "rank 1 is at an exit with a failure"
# The launcher may kill a rank before it has passed on what MPI_Abort prints.
run 2 Ending.OneRankFailsWhileTheOtherIsBusy && status=0 || status=$?
[[ $status == 3 ]]
fails 2 Ending.OneRankIsKilled "(signal 9)"
fails 2 Waiting.OneRankNeverComes \
  "rank 0 has waited 0.1 s (InitOptions::timeout) for the others at 'AllReduce', the sum of float32[]"
