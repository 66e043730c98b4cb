#!/bin/sh
# Sums the squares of 1 to N, slowly, into DIR/result.txt. On SIGUSR1 it saves its state and ends;
# the next attempt continues from there.
# Usage: sum-of-squares.sh N DIR
trap 'must_save=1' USR1
last=$1 dir=$2 next=1 sum=0 must_save=''
mkdir -p "$dir"
if [ -e "$dir/state" ]; then
    read -r next sum <"$dir/state"
fi
echo "starting at $next"

while [ "$next" -le "$last" ]; do
    if [ -n "$must_save" ]; then
        # The rename keeps the last state whole if the grace period ends during the write.
        echo "$next $sum" >"$dir/state.new" && mv "$dir/state.new" "$dir/state"
        exit 75
    fi
    sleep 0.05
    sum=$((sum + next * next))
    next=$((next + 1))
done
echo "$sum" >"$dir/result.txt"
rm -f "$dir/state"
