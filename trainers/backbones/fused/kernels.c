/* Conv-4's blocks in training, on one CPU thread. Maps are float32 [n, rows, columns, 64].

   A 3x3 convolution is Winograd's F(4x4, 3x3) (Lavin and Gray, 2016): a tile of 6x6 cells is
   transformed, so that 36 products give 16 outputs where 144 would. */

#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
enum { LANES = 16, HELD = 4 }; /* Floats in a register, and registers for a row of sums. */
#elif defined(__AVX__)
enum { LANES = 8, HELD = 2 };
#else
enum { LANES = 4, HELD = 4 };
#endif
enum { CHANNELS = 64, COLOURS = 3, POINTS = 36, TAPS = 27, UNCHOSEN = 4 };
/* So many tiles and the weights fit a core's cache. The odd stride keeps points in other sets. */
enum { WINDOWS = 14, TILES = 24, POINT_STRIDE = TILES * CHANNELS + 16 };

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef struct {
    long images, rows, columns;
} Shape;

#define AT(address) (*(floats *)(address))
#define EACH(i, count) for (long i = 0; i < (count); i++)
#define UNROLLED(i, count) _Pragma("GCC unroll 36") for (int i = 0; i < (count); i++)
#define EACH_VECTOR(c) for (int c = 0; c < CHANNELS; c += LANES)
#define INLINE static inline __attribute__((always_inline))
#define SCRATCH static _Thread_local _Alignas(64) float

static _Alignas(64) const float ZEROS[CHANNELS];

INLINE long least(long a, long b) { return a < b ? a : b; }

INLINE floats choose(ints where, floats yes, floats no) {
    return (floats)((where & (ints)yes) | (~where & (ints)no));
}

/* The three transforms of a line of a tile, in place: Lavin and Gray's B', A' and A. */

INLINE void transform_inputs(floats *d, int step) {
    floats d0 = d[0], d1 = d[step], d2 = d[2 * step], d3 = d[3 * step], d4 = d[4 * step];
    d[0] = 4 * d0 - 5 * d2 + d4;
    d[step] = (d4 - 4 * d2) + (d3 - 4 * d1);
    d[2 * step] = (d4 - 4 * d2) - (d3 - 4 * d1);
    d[3 * step] = (d4 - d2) + 2 * (d3 - d1);
    d[4 * step] = (d4 - d2) - 2 * (d3 - d1);
    d[5 * step] += 4 * d1 - 5 * d3;
}

INLINE void transform_products(floats *m, int step) {
    floats near = m[step] + m[2 * step], near_gap = m[step] - m[2 * step];
    floats far = m[3 * step] + m[4 * step], far_gap = m[3 * step] - m[4 * step];
    m[0] += near + far;
    m[step] = near_gap + 2 * far_gap;
    m[2 * step] = near + 4 * far;
    m[3 * step] = near_gap + 8 * far_gap + m[5 * step];
}

INLINE void transform_gradients(floats *y, int step) {
    floats y0 = y[0], y1 = y[step], y2 = y[2 * step], y3 = y[3 * step];
    y[step] = (y0 + y2) + (y1 + y3);
    y[2 * step] = (y0 + y2) - (y1 + y3);
    y[3 * step] = (y0 + 4 * y2) + (2 * y1 + 8 * y3);
    y[4 * step] = (y0 + 4 * y2) - (2 * y1 + 8 * y3);
    y[5 * step] = y3;
}

INLINE long tile_count(Shape s) { return s.images * ((s.rows + 3) / 4) * ((s.columns + 3) / 4); }

/* The addresses of a tile's 4x4 cells and `rim` more around them, or `outside` off the map. */
INLINE void find_cells(const float *maps, Shape s, long tile, int rim, const float *outside,
                       float **cells) {
    long across = (s.columns + 3) / 4, down = (s.rows + 3) / 4, image = tile / (across * down);
    long top = tile / across % down * 4 - rim, left = tile % across * 4 - rim;
    UNROLLED(i, 4 + 2 * rim)
        UNROLLED(j, 4 + 2 * rim) {
            long row = top + i, column = left + j;
            int inside =
                image < s.images && row >= 0 && row < s.rows && column >= 0 && column < s.columns;
            long cell = (image * s.rows + row) * s.columns + column;
            cells[6 * i + j] = (float *)(inside ? maps + cell * CHANNELS : outside);
        }
}

/* TILES tiles from `first` on, as [POINTS, TILES, CHANNELS]. A rim of 1 means inputs. */
INLINE void gather(const float *maps, Shape s, long first, int rim, float *points) {
    EACH(tile, TILES) {
        float *cells[POINTS];
        find_cells(maps, s, first + tile, rim, ZEROS, cells);
        EACH_VECTOR(c) {
            floats d[POINTS];
            UNROLLED(i, 4 + 2 * rim) {
                UNROLLED(j, 4 + 2 * rim) d[6 * i + j] = AT(cells[6 * i + j] + c);
                rim ? transform_inputs(d + 6 * i, 1) : transform_gradients(d + 6 * i, 1);
            }
            UNROLLED(j, 6) {
                rim ? transform_inputs(d + j, 6) : transform_gradients(d + j, 6);
                UNROLLED(i, 6)
                    AT(points + (6 * i + j) * POINT_STRIDE + tile * CHANNELS + c) = d[6 * i + j];
            }
        }
    }
}

INLINE void scatter(const float *points, Shape s, long first, float *maps) {
    EACH(tile, TILES) {
        float *cells[POINTS], unused[CHANNELS];
        find_cells(maps, s, first + tile, 0, unused, cells);
        EACH_VECTOR(c) {
            floats m[POINTS];
            UNROLLED(j, 6) {
                UNROLLED(i, 6)
                    m[6 * i + j] = AT(points + (6 * i + j) * POINT_STRIDE + tile * CHANNELS + c);
                transform_products(m + j, 6);
            }
            UNROLLED(i, 4) {
                transform_products(m + 6 * i, 1);
                UNROLLED(j, 4) AT(cells[6 * i + j] + c) = m[6 * i + j];
            }
        }
    }
}

/* out [rows, CHANNELS] = a [rows, depth] times b [depth, CHANNELS], or with `adds`, += . */
INLINE void multiply(const float *a, int row_step, int depth_step, const float *b, float *out,
                     int rows, int depth, int adds) {
    for (int c = 0; c < CHANNELS; c += HELD * LANES)
        for (int row = 0; row < rows; row += 4) {
            floats sums[4][HELD] = {0};
            EACH(k, depth)
                UNROLLED(i, 4)
                    UNROLLED(j, HELD)
                        sums[i][j] += a[(row + i) * row_step + k * depth_step] *
                                      AT(b + k * CHANNELS + c + j * LANES);
            UNROLLED(i, 4)
                UNROLLED(j, HELD) {
                    float *to = out + (row + i) * CHANNELS + c + j * LANES;
                    if (adds) sums[i][j] += AT(to);
                    AT(to) = sums[i][j];
                }
        }
}

/* `weights` are transformed: [POINTS, inputs, outputs]. */
void convolve(Shape s, const float *maps, const float *weights, float *out) {
    /* A point's products take the place of the point before it. */
    SCRATCH points[(POINTS + 1) * POINT_STRIDE];
    for (long first = 0; first < tile_count(s); first += TILES) {
        gather(maps, s, first, 1, points + POINT_STRIDE);
        EACH(p, POINTS)
            multiply(points + (p + 1) * POINT_STRIDE, CHANNELS, 1,
                     weights + p * CHANNELS * CHANNELS, points + p * POINT_STRIDE, TILES, CHANNELS,
                     0);
        scatter(points, s, first, out);
    }
}

/* Adds to the gradient of the transformed weights. */
void convolve_backward(Shape s, const float *maps, const float *gradient, float *weights) {
    SCRATCH inputs[POINTS * POINT_STRIDE], outputs[POINTS * POINT_STRIDE];
    for (long first = 0; first < tile_count(s); first += TILES) {
        gather(maps, s, first, 1, inputs);
        gather(gradient, s, first, 0, outputs);
        EACH(p, POINTS)
            multiply(inputs + p * POINT_STRIDE, 1, CHANNELS, outputs + p * POINT_STRIDE,
                     weights + p * CHANNELS * CHANNELS, CHANNELS, TILES, 1);
    }
}

/* [images, 2, CHANNELS]: each image's sums of x and of its square, x being less `centre`. */
void moments(Shape s, const float *maps, const float *centre, float *out) {
    EACH(image, s.images) {
        floats sums[2][CHANNELS / LANES] = {0};
        EACH(cell, s.rows * s.columns)
            UNROLLED(v, CHANNELS / LANES) {
                floats x = AT(maps) - AT(centre + v * LANES);
                sums[0][v] += x, sums[1][v] += x * x, maps += LANES;
            }
        memcpy(out + image * 2 * CHANNELS, sums, sizeof sums);
    }
}

/* Max-pooling and ReLU. `chosen` says which of a window's cells came through, if any. */

typedef struct {
    floats best;
    ints chosen;
} Peak;
#define NO_PEAK ((Peak){{0}, (ints){0} + UNCHOSEN})

INLINE Peak offer(Peak peak, floats value, int place) {
    ints wins = ~(value <= peak.best); /* So that NaN comes through. */
    return (Peak){choose(wins, value, peak.best), (wins & place) | (~wins & peak.chosen)};
}

/* Four vectors' choices share one, a byte of each lane apiece, as GCC converts bytes one by one. */
#define CHOICES(at) (*(ints *)(chosen + ((at) & -(4 * LANES))))
#define BYTE(at) ((int)((at) & 3 * LANES) * 8 / LANES)

INLINE void keep(Peak peak, float *out, int8_t *chosen, long at) {
    AT(out + at) = peak.best;
    if (BYTE(at)) peak.chosen = peak.chosen << BYTE(at) | CHOICES(at);
    CHOICES(at) = peak.chosen;
}

INLINE floats share_of(int place, const float *gradient, const int8_t *chosen, long at) {
    return (floats)((ints)AT(gradient + at) & ((CHOICES(at) >> BYTE(at) & 255) == place));
}

/* The offsets of each window's output, and of each of its cells that is on the map. */
#define EACH_WINDOW(image) \
    EACH(y, pooled.rows) \
        EACH(x, pooled.columns) \
            for (long to = ((image * pooled.rows + y) * pooled.columns + x) * CHANNELS, \
                      end = to + CHANNELS; \
                 to < end; to += LANES)
#define EACH_CELL(image) \
    UNROLLED(place, 4) \
        if ((!place || side == 2) && y * side + place / 2 < s.rows && \
            x * side + place % 2 < s.columns)
#define CHANNEL (to & (CHANNELS - 1))
#define FROM(image) \
    (((image * s.rows + y * side + place / 2) * s.columns + x * side + place % 2) * CHANNELS + \
     CHANNEL)

/* Of gain * maps + shift, in windows of `side` 1 or 2. */
void pool(Shape s, Shape pooled, long side, const float *maps, const float *gain,
          const float *shift, float *out, int8_t *chosen) {
    EACH(n, s.images)
        EACH_WINDOW(n) {
            Peak peak = NO_PEAK;
            EACH_CELL(n)
                peak = offer(peak, AT(maps + FROM(n)) * AT(gain + CHANNEL) + AT(shift + CHANNEL),
                             place);
            keep(peak, out, chosen, to);
        }
}

/* Adds to [images, 2, CHANNELS]: the sums of the gradients, and of those times x - centre. */
void pool_sums(Shape s, Shape pooled, long side, const float *maps, const float *centre,
               const float *gradient, const int8_t *chosen, float *out) {
    EACH(n, s.images)
        EACH_WINDOW(n) {
            floats plain = {0}, weighted = {0};
            EACH_CELL(n) {
                floats share = share_of(place, gradient, chosen, to);
                plain += share, weighted += share * (AT(maps + FROM(n)) - AT(centre + CHANNEL));
            }
            AT(out + 2 * n * CHANNELS + CHANNEL) += plain;
            AT(out + (2 * n + 1) * CHANNELS + CHANNEL) += weighted;
        }
}

/* Batch norm's gradient: slope * maps + offset everywhere, plus gain * gradient where chosen. */
void pool_backward(Shape s, Shape pooled, long side, const float *maps, const float *slope,
                   const float *offset, const float *gain, const float *gradient,
                   const int8_t *chosen, float *out) {
    EACH(n, s.images) {
        long size = s.rows * s.columns * CHANNELS;
        for (long cell = n * size; cell < (n + 1) * size; cell += CHANNELS)
            EACH_VECTOR(c)
                AT(out + cell + c) = AT(slope + c) * AT(maps + cell + c) + AT(offset + c);
        EACH_WINDOW(n)
            EACH_CELL(n)
                AT(out + FROM(n)) += AT(gain + CHANNEL) * share_of(place, gradient, chosen, to);
    }
}

/* The first block, whose full-size maps are never stored. `images` are padded already, to
   [n, rows, columns, COLOURS], and `weights` are [TAPS + 1, CHANNELS], ending in the bias. */

/* [WINDOWS, 4, TAPS + 1]: the pixels under each cell of a row's windows from `first` on, and 1. */
INLINE void unfold(const float *images, Shape s, long n, long y, long first, long count,
                   float *taps) {
    EACH(x, count)
        UNROLLED(place, 4) {
            long corner =
                (n * s.rows + 2 * y + place / 2) * s.columns + 2 * (first + x) + place % 2;
            UNROLLED(row, 3)
                memcpy(taps + 9 * row, images + (corner + row * s.columns) * COLOURS,
                       9 * sizeof *taps);
            taps[TAPS] = 1, taps += TAPS + 1;
        }
}

#define EACH_RUN(n) \
    EACH(n, s.images) \
        EACH(y, pooled.rows) \
            for (long first = 0, count; (count = least(WINDOWS, pooled.columns - first)) > 0; \
                 first += count)

void first_block(Shape s, Shape pooled, const float *images, const float *weights, float *out,
                 int8_t *chosen) {
    long at = 0;
    SCRATCH taps[4 * WINDOWS * (TAPS + 1)], cells[4 * WINDOWS * CHANNELS];
    EACH_RUN(n) {
        unfold(images, s, n, y, first, count, taps);
        multiply(taps, TAPS + 1, 1, weights, cells, 4 * count, TAPS + 1, 0);
        EACH(x, count)
            EACH_VECTOR(c) {
                Peak peak = NO_PEAK;
                UNROLLED(place, 4)
                    peak = offer(peak, AT(cells + (4 * x + place) * CHANNELS + c), place);
                keep(peak, out, chosen, at);
                at += LANES;
            }
    }
}

/* Adds to [images, TAPS + 1, CHANNELS]: each image's gradient of those weights. */
void first_block_backward(Shape s, Shape pooled, const float *images, const float *gradient,
                          const int8_t *chosen, float *out) {
    long at = 0;
    SCRATCH taps[4 * WINDOWS * (TAPS + 1)], cells[4 * WINDOWS * CHANNELS];
    EACH_RUN(n) {
        unfold(images, s, n, y, first, count, taps);
        EACH(x, count)
            EACH_VECTOR(c) {
                UNROLLED(place, 4)
                    AT(cells + (4 * x + place) * CHANNELS + c) =
                        share_of(place, gradient, chosen, at);
                at += LANES;
            }
        multiply(taps, 1, TAPS + 1, cells, out + n * (TAPS + 1) * CHANNELS, TAPS + 1, 4 * count, 1);
    }
}

/* Adds to [rows, 3, 9, 16]: the products of the windows' lines in each row with those 0 to 2 rows
   below. It reads up to three rows past the last image, into sums that mean nothing. */
void line_products(Shape s, const float *images, double *out) {
    long row = s.columns * COLOURS;
    EACH(y, s.images * s.rows)
        EACH(below, 3)
            for (int first = 0; first < 9; first += LANES) {
                floats sums[9] = {0}; /* Few enough to stay in any processor's registers. */
                EACH(x, s.columns - 2) {
                    const float *at = images + y * row + x * COLOURS;
                    UNROLLED(i, 9) sums[i] += at[i] * AT(at + below * row + first);
                }
                double *to = out + (y % s.rows * 3 + below) * 9 * 16 + first;
                UNROLLED(i, 9) UNROLLED(j, LANES) to[i * 16 + j] += sums[i][j];
            }
}
