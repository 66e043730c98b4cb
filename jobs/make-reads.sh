#!/bin/sh
# Makes the data for coverage.json in ./reads: a random genome of three chromosomes, reads from it
# for each sample, and a sample sheet.
# Usage: make-reads.sh [SAMPLE...]        (default: liver lung skin)
set -eu
[ $# -gt 0 ] || set -- liver lung skin
mkdir -p reads

awk 'BEGIN {
    srand(1)
    for (chromosome = 1; chromosome <= 3; chromosome++) {
        print ">chr" chromosome
        for (i = 0; i < 5000; i++) printf "%s", substr("ACGT", 1 + int(4 * rand()), 1)
        print ""
    }
}' >reads/genome.fa

echo sample,fastq >reads/samples.csv
for sample in "$@"; do
    echo "$sample,reads/$sample.fq" >>reads/samples.csv
    awk -v seed="$(echo "$sample" | cksum | cut -c 1-6)" '!/^>/ { genome[count++] = $0 }
    END {
        srand(seed)
        quality = sprintf("%100s", "")
        gsub(/ /, "I", quality)
        for (i = 1; i <= 600; i++) {
            bases = substr(genome[int(count * rand())], 1 + int(4900 * rand()), 100)
            print "@read" i "\n" bases "\n+\n" quality
        }
    }' reads/genome.fa >"reads/$sample.fq"
done
