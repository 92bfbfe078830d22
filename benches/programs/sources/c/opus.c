// Encodes and decodes a tune as speech, which uses the SILK codec, and as music, which uses CELT.

#include <math.h>
#include <stdint.h>
#include <stdio.h>

#include "opus.h"

enum { RATE = 48000, FRAME = 960, FRAMES = 250 };

static opus_int16 tune[FRAMES][FRAME][2];

static void compose(void) {
    uint32_t noise = 1;
    float phase = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        for (int index = 0; index < FRAME; index++) {
            noise = noise * 1664525 + 1013904223;
            phase += (110 + frame / 12 * 37 % 330) / (float)RATE;
            phase -= floorf(phase);
            float loudness = 9000 - 700 * (frame % 12);
            tune[frame][index][0] = loudness * (2 * phase - 1) + (noise >> 24);
            tune[frame][index][1] = loudness * (4 * fabsf(phase - 0.5f) - 1) + (noise >> 23);
        }
    }
}

static int transcode(int application, int bits_per_second) {
    OpusEncoder *encoder = opus_encoder_create(RATE, 2, application, NULL);
    OpusDecoder *decoder = opus_decoder_create(RATE, 2, NULL);
    opus_encoder_ctl(encoder, OPUS_SET_BITRATE(bits_per_second));
    opus_encoder_ctl(encoder, OPUS_SET_SIGNAL(application == OPUS_APPLICATION_VOIP ? OPUS_SIGNAL_VOICE : OPUS_SIGNAL_MUSIC));
    uint32_t hash = 0, total = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        unsigned char packet[1500];
        opus_int16 samples[2 * FRAME];
        int size = opus_encode(encoder, tune[frame][0], FRAME, packet, sizeof packet);
        if (size < 0 || opus_decode(decoder, packet, size, samples, FRAME, 0) != FRAME) {
            return 1;
        }
        total += size;
        for (int index = 0; index < 2 * FRAME; index++) {
            hash = hash * 31 + samples[index];
        }
    }
    printf("%u bytes, whose samples have hash %08x\n", total, hash);
    return 0;
}

int main(void) {
    compose();
    return transcode(OPUS_APPLICATION_VOIP, 16000) || transcode(OPUS_APPLICATION_AUDIO, 128000);
}
