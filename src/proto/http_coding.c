/* Undoes a Content-Encoding with zlib, Brotli or Zstandard. */
#include "proto/http_coding.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <stdint.h>
#include <zlib.h>
#include <zstd.h>

#define ZLIB_OR_GZIP_HEADER (MAX_WBITS + 32)
#define NO_HEADER (-MAX_WBITS)
#define ZSTD_WINDOW_LOG 23 /* 8 MiB, the most that HTTP allows */

/* What is left of the input, and of the room for output. */
typedef struct {
    const uint8_t *in;
    size_t in_size;
    uint8_t *out;
    size_t out_size;
} Step;

struct TvHttpDecoder {
    bool (*run)(TvHttpDecoder *decoder, Step *step);
    bool whole;
    z_stream zlib;
    BrotliDecoderState *brotli;
    ZSTD_DCtx *zstd;
    bool has_more; /* Zstandard filled the last piece */
};

static bool run_zlib(TvHttpDecoder *decoder, Step *step)
{
    z_stream *zlib = &decoder->zlib;
    if (decoder->whole && !step->in_size)
        return true;
    /* One gzip member may follow another. */
    if (decoder->whole && inflateReset(zlib) != Z_OK)
        return false;
    zlib->next_in = step->in;
    zlib->avail_in = (uInt)step->in_size;
    zlib->next_out = step->out;
    zlib->avail_out = (uInt)step->out_size;
    const int result = inflate(zlib, Z_SYNC_FLUSH);
    step->in_size = zlib->avail_in;
    step->out_size = zlib->avail_out;
    decoder->whole = result == Z_STREAM_END;
    return decoder->whole || result == Z_OK || result == Z_BUF_ERROR;
}

/* Some servers send "deflate" without the header that it should have. */
static bool begin_deflate(TvHttpDecoder *decoder, Step *step)
{
    if (!step->in_size)
        return true;
    const bool has_header = (step->in[0] & 0x0f) == Z_DEFLATED;
    decoder->run = run_zlib;
    return inflateInit2(&decoder->zlib, has_header ? MAX_WBITS : NO_HEADER) == Z_OK &&
           run_zlib(decoder, step);
}

static bool run_brotli(TvHttpDecoder *decoder, Step *step)
{
    if (decoder->whole && decoder->brotli)
        return !step->in_size;
    if (!decoder->brotli && !step->in_size)
        return true;
    if (!decoder->brotli && !(decoder->brotli = BrotliDecoderCreateInstance(NULL, NULL, NULL)))
        return false;
    const BrotliDecoderResult result = BrotliDecoderDecompressStream(
        decoder->brotli, &step->in_size, &step->in, &step->out_size, &step->out, NULL);
    decoder->whole = result == BROTLI_DECODER_RESULT_SUCCESS;
    return result != BROTLI_DECODER_RESULT_ERROR;
}

static bool run_zstd(TvHttpDecoder *decoder, Step *step)
{
    if (decoder->whole && !step->in_size)
        return true;
    ZSTD_inBuffer in = {step->in, step->in_size, 0};
    ZSTD_outBuffer out = {step->out, step->out_size, 0};
    /* Zstandard counts calls that cannot move anything, and fails after a few. */
    if (!step->in_size && !decoder->has_more)
        return true;
    const size_t result = ZSTD_decompressStream(decoder->zstd, &out, &in);
    step->in_size -= in.pos;
    step->out_size -= out.pos;
    decoder->whole = result == 0;
    decoder->has_more = !step->out_size;
    return !ZSTD_isError(result);
}

static bool begin(TvHttpDecoder *decoder, const char *coding)
{
    if (g_str_equal(coding, "gzip") || g_str_equal(coding, "x-gzip")) {
        decoder->run = run_zlib;
        return inflateInit2(&decoder->zlib, ZLIB_OR_GZIP_HEADER) == Z_OK;
    }
    if (g_str_equal(coding, "zstd")) {
        decoder->run = run_zstd;
        decoder->zstd = ZSTD_createDCtx();
        return decoder->zstd && !ZSTD_isError(ZSTD_DCtx_setParameter(
                                    decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG));
    }
    if (g_str_equal(coding, "deflate"))
        decoder->run = begin_deflate;
    if (g_str_equal(coding, "br"))
        decoder->run = run_brotli;
    return decoder->run != NULL;
}

TvHttpDecoder *tv_http_decoder_new(const char *coding)
{
    g_autofree char *name = g_ascii_strdown(coding, -1);
    g_autoptr(TvHttpDecoder) decoder = g_new0(TvHttpDecoder, 1);
    decoder->whole = true; /* an empty body is */
    return begin(decoder, name) ? g_steal_pointer(&decoder) : NULL;
}

void tv_http_decoder_free(TvHttpDecoder *decoder)
{
    inflateEnd(&decoder->zlib);
    g_clear_pointer(&decoder->brotli, BrotliDecoderDestroyInstance);
    ZSTD_freeDCtx(decoder->zstd);
    g_free(decoder);
}

bool tv_http_decode(TvHttpDecoder *decoder, GString *in, GString *out)
{
    const size_t held = out->len;
    g_string_set_size(out, held + TV_HTTP_DECODED_PIECE);
    Step step = {(const uint8_t *)in->str, in->len, (uint8_t *)out->str + held,
                 TV_HTTP_DECODED_PIECE};
    const bool sound = decoder->run(decoder, &step);
    g_string_erase(in, 0, (gssize)(in->len - step.in_size));
    g_string_truncate(out, out->len - step.out_size);
    return sound;
}

bool tv_http_decoder_is_whole(const TvHttpDecoder *decoder)
{
    return decoder->whole;
}
