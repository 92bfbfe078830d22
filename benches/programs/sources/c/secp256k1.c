// Signs and verifies a chain of messages. The field's 64-bit limbs need 128-bit products, which Wasm builds from halves.

#include <stdio.h>
#include <stdlib.h>

#include "secp256k1.h"
#include "secp256k1_preallocated.h"

// The package puts its version in every name.
#define SECP(name) rustsecp256k1_v0_14_##name

int main(void) {
    void *memory = malloc(SECP(context_preallocated_size)(SECP256K1_CONTEXT_NONE));
    SECP(context) *context = SECP(context_preallocated_create)(memory, SECP256K1_CONTEXT_NONE);
    // Each signature is the next message and the next secret key.
    unsigned char chain[64] = {[0] = 1, [32] = 2}, *message = chain, *secret = chain + 32;
    for (int round = 0; round < 300; round++) {
        SECP(pubkey) key;
        SECP(ecdsa_signature) signature;
        if (!SECP(ec_pubkey_create)(context, &key, secret) ||
            !SECP(ecdsa_sign)(context, &signature, message, secret, NULL, NULL) ||
            !SECP(ecdsa_verify)(context, &signature, message, &key)) {
            return 1;
        }
        SECP(ecdsa_signature_serialize_compact)(context, chain, &signature);
    }
    for (int index = 0; index < 64; index++) {
        printf("%02x%s", chain[index], index < 63 ? "" : "\n");
    }
}
