/* Stands in for libFuzzer's main: runs a target on each file named, and on every prefix of it. */
#include "fuzz.h"
#include "os/files.h"

#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        mt_buf input = {0};
        if (!mt_read_file(argv[i], 1 << 20, &input)) {
            perror(argv[i]);
            return 1;
        }
        for (size_t size = 0; size <= input.count; size++)
            LLVMFuzzerTestOneInput(input.at, size);
        MT_RELEASE(input);
    }
    return argc < 2;
}
