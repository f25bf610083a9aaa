// sketch.py, with its constants defined before this. A thread draws one column of one game, so
// neighbours write side by side, and each ray is cast once.

__device__ inline int wrap(float x, i64 size) {  // even a NaN stays inside
  x = floorf(x);
  return (int)fminf(fmaxf(x - size * floorf((x + 0.5f) / size), 0.0f), size - 1.0f);
}

__device__ inline int shade_at(float depth) {
  return (int)fminf(fmaxf(SHADE_DEPTH / depth, 0.0f), SHADES - 1.0f);
}

__device__ inline float slope(i64 size, i64 pixel, float point, float focal) {
  return (size / 2.0f - point - pixel) / (focal * size);
}

struct Pick {
  i64 texel, light;
};

__device__ inline Pick surface(const i64* tile, float u, float v, int shade) {
  return {tile[START] + wrap(v - tile[BOTTOM], tile[HEIGHT]) * tile[WIDTH] +
              wrap(u - tile[LEFT], tile[WIDTH]),
          tile[LIGHT] * SHADES + shade};
}

KERNEL sketch(i64 count, CANVAS_PARAMETERS, const float* lines, const float* room, const i64* tiles,
              const unsigned char* texels, const float* light, const float* cameras,
              const float* all_objects, i64 walls, i64 slots, i64 height, i64 width, i64 stride,
              i64 shrink) {
  const i64 rows = height / stride / shrink, columns = width / stride / shrink;
  FOR_EACH(i, count) {
    const float* camera = cameras + i / columns * 4;
    const float* objects = all_objects + i / columns * slots * 4;
    const float x = camera[0], y = camera[1], eye = camera[2];
    const float c = cosf(camera[3]), s = sinf(camera[3]);
    for (i64 part = 0; part < shrink; part++) {
      const i64 column = (i % columns * shrink + part) * stride;
      const float left = slope(width, column, WALL_X, FOCAL_X);
      const float flat_left = slope(width, column, FLAT_X, FOCAL_X);
      const float object_left = slope(width, column, OBJECT_X, FOCAL_X);
      const float sky_u = (camera[3] + atanf(left)) * (SKY_COLUMNS / 6.283185307f);

      float depth = 1e5f, wall_u = 0;
      i64 wall = 0;
      for (i64 n = 0; n < walls; n++) {
        const float* line = lines + 4 * n;
        float along_x = line[2] - line[0], along_y = line[3] - line[1];
        float to_x = line[0] - x, to_y = line[1] - y, ray_x = c - left * s, ray_y = s + left * c;
        float slant = ray_x * along_y - ray_y * along_x;
        float far = (to_x * along_y - to_y * along_x) / slant;
        float share = (to_x * ray_y - to_y * ray_x) / slant;
        if (far > 0 && far < depth && fabsf(share - 0.5f) <= 0.5001f)
          depth = far, wall = n, wall_u = share * hypotf(along_x, along_y);
      }

      // The few objects that this column crosses.
      struct { float ahead, z; int tile, u; } crossed[MOST_OBJECTS];
      int found = 0;
      for (i64 n = 0; n < slots && found < MOST_OBJECTS; n++) {
        const float* object = objects + 4 * n;
        float dx = object[0] - x, dy = object[1] - y, ahead = dx * c + dy * s;
        if (!(object[3] > 0 && ahead > NEAREST && ahead < depth)) continue;
        const i64* tile = tiles + TILE_SIZE * (int)object[3];
        float u = dy * c - dx * s - object_left * ahead - tile[LEFT];
        if (u >= 0 && u < tile[WIDTH])
          crossed[found++] = {ahead, object[2], (int)object[3], (int)u};
      }

      for (i64 row = 0; row < rows * shrink; row++) {
        const float flat_up = slope(height, row * stride, FLAT_Y, FOCAL_Y);
        const int above = flat_up > 0;
        const float far = (room[above] - eye) / flat_up;
        const i64* flat = tiles + TILE_SIZE * (walls + above);
        Pick pick;
        if (depth < far)
          pick = surface(tiles + TILE_SIZE * wall, wall_u,
                         eye + slope(height, row * stride, WALL_Y, FOCAL_Y) * depth,
                         shade_at(depth));
        else if (above && room[2] > 0)
          pick = surface(flat, sky_u, flat_up * (FOCAL_Y * SKY_ROWS), 0);
        else
          pick = surface(flat, x + far * (c - flat_left * s), y + far * (s + flat_left * c),
                         shade_at(far));

        float front = depth;
        for (int n = 0; n < found; n++) {
          const i64* tile = tiles + TILE_SIZE * crossed[n].tile;
          float ahead = crossed[n].ahead, up = slope(height, row * stride, OBJECT_Y, FOCAL_Y);
          float v = eye - crossed[n].z + up * ahead - tile[BOTTOM];
          if (!(ahead < front && v >= 0 && v < tile[HEIGHT])) continue;
          i64 texel = tile[START] + (int)v * tile[WIDTH] + crossed[n].u;
          if (texels[4 * texel + 3])
            front = ahead, pick = {texel, tile[LIGHT] * SHADES + shade_at(ahead)};
        }

        put(CANVAS, i / columns, row / shrink, i % columns, rows, columns,
            part * shrink + row % shrink, shrink * shrink, texels + 4 * pick.texel,
            light + 3 * pick.light);
      }
    }
  }
}
