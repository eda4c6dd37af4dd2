/* The least that a text classifier must do: split the bytes into words and hash each one. */
#include <stddef.h>
#include <stdint.h>

uint64_t split_and_hash(const uint8_t *bytes, size_t size) {
    uint64_t in_word[256], all = 0, hash = 0;
    for (int byte = 0; byte < 256; byte++)
        in_word[byte] = -(uint64_t)(byte >= 128 || (byte >= '0' && byte <= '9') || (unsigned)((byte | 32) - 'a') < 26);
    /* Without branches: mispredicted word ends would make this slower than the real thing. */
    for (size_t at = 0; at < size; at++) {
        all += hash & ~in_word[bytes[at]];
        hash = (hash * 33 + (bytes[at] | 32)) & in_word[bytes[at]];
    }
    return all + hash;
}
