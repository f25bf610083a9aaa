// Where a sketch's rays end up: as floats, or under the decoder's paint as a finished frame. The
// decoder's last layer runs here, so neither its paint nor a full-size sketch is ever stored.

#define CANVAS_PARAMETERS                                                                    \
  float *sums, unsigned char *frames, const float *hidden, const float *weights,             \
      const float *biases, i64 units, i64 side, i64 zoom
#define CANVAS {sums, frames, hidden, weights, biases, units, side, zoom}

struct Canvas {
  float* sums;            // [games, rows, columns, 3]. A frame needs it only if it is shrunk
  unsigned char* frames;  // the same shape
  const float* hidden;    // [games, cells, units]
  const float* weights;   // [units, side, side, 4]
  const float* biases;    // [side, side, 4]
  i64 units, side, zoom;  // with no units, it is only a sketch
};

// Ray `number` of the `rays` that one thread averages into a pixel, in that order.
__device__ inline void put(const Canvas& canvas, i64 game, i64 row, i64 column, i64 rows,
                           i64 columns, i64 number, i64 rays, const unsigned char* texel,
                           const float* light) {
  const i64 pixel = ((game * rows + row) * columns + column) * 3;
  const bool is_painted = canvas.units && number == rays - 1;
  float sketch[3];
  for (int n = 0; n < 3; n++) {
    sketch[n] = texel[n] * light[n] / (255 * rays) + (number ? canvas.sums[pixel + n] : 0);
    if (!is_painted) canvas.sums[pixel + n] = sketch[n];
  }
  if (!is_painted) return;

  const int side = canvas.side, zoom = canvas.zoom, y = (int)row / zoom, x = (int)column / zoom;
  const int across = (int)columns / (zoom * side), down = (int)rows / (zoom * side);
  const float* hidden = canvas.hidden + ((game * down + y / side) * across + x / side) * canvas.units;
  const int spot = (y % side * side + x % side) * 4;
  float paint[4];
  for (int n = 0; n < 4; n++) paint[n] = canvas.biases[spot + n];
  for (int unit = 0; unit < canvas.units; unit++)
    if (hidden[unit] > 0)
      for (int n = 0; n < 4; n++)
        paint[n] += hidden[unit] * canvas.weights[unit * side * side * 4 + spot + n];
  for (int n = 0; n < 3; n++)
    canvas.frames[pixel + n] = fminf(fmaxf(paint[n] + paint[3] * sketch[n], 0), 1) * 255 + 0.5f;
}
