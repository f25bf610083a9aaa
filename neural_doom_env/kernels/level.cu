// level.py, after sketch.cu. A thread draws one column of one game: it first walks its ray from
// sector to sector, and then finds each row among the lines that it crossed.

struct Crossing {
  float depth, u;
  int face;
};

// The nearest of some faces that the ray meets from the front, beyond `passed`.
__device__ inline Crossing next_crossing(const float* lines, const i64* sides, const i64* faces,
                                         i64 count, const float* camera, float dx, float dy,
                                         float passed) {
  Crossing best = {1e30f, 0, -1};
  for (i64 n = 0; n < count; n++) {
    const int face = (int)faces[n];
    const float* line = lines + 4 * (face >> 1);
    const i64* own = sides + 3 * (face >> 1);
    float along_x = line[2] - line[0], along_y = line[3] - line[1];
    float to_x = line[0] - camera[0], to_y = line[1] - camera[1];
    float slant = dx * along_y - dy * along_x, share = (to_x * dy - to_y * dx) / slant;
    float depth = (to_x * along_y - to_y * along_x) / slant;
    if ((slant > 0) == (face & 1) && fabsf(share - 0.5f) < 0.5001f && depth < best.depth &&
        depth > fmaxf(passed - 0.1f * (own[0] != own[1]), 0.0f))
      best = {depth, (face & 1 ? 1 - share : share) * hypotf(along_x, along_y), face};
  }
  return best;
}

// out is [games, rows, columns, 3], and starts as zeros.
KERNEL level(i64 count, CANVAS_PARAMETERS, const float* lines, const i64* sides,
             const i64* borders, const i64* firsts, const float* view, const i64* tiles,
             const unsigned char* texels, const unsigned char* palette, const float* light,
             const float* cameras, const float* all_objects, const float* all_heights, i64 faces,
             i64 sectors, i64 slots, i64 height, i64 width, i64 stride, i64 shrink) {
  const i64 rows = height / stride / shrink, columns = width / stride / shrink;
  const i64 shown = (i64)(view[0] * height + 0.5f);
  const i64* flats = tiles + TILE_SIZE * PARTS * faces;
  const i64 *sky = flats + TILE_SIZE * 2 * sectors, *bar = sky + TILE_SIZE;
  const float lift = (height - shown) / 2.0f;
  FOR_EACH(i, count) {
    const float* camera = cameras + i / columns * 4;
    const float* objects = all_objects + i / columns * slots * 5;
    const float* heights = all_heights + i / columns * sectors * 2;
    const float x = camera[0], y = camera[1], eye = camera[2];
    const float c = cosf(camera[3]), s = sinf(camera[3]);
    for (i64 part = 0; part < shrink; part++) {
      const i64 column = (i % columns * shrink + part) * stride;
      const float left = slope(width, column, WALL_X, FOCAL_X);
      const float flat_left = slope(width, column, FLAT_X, FOCAL_X);
      const float object_left = slope(width, column, OBJECT_X, FOCAL_X);
      const float sky_u = (camera[3] + atanf(left)) * (SKY_COLUMNS / 6.283185307f);
      const float dx = c - left * s, dy = s + left * c;

      Crossing crossed[MOST_CROSSINGS];
      Crossing next = next_crossing(lines, sides, borders, faces, camera, dx, dy, 0);
      int crossings = 0;
      while (next.face >= 0 && crossings < MOST_CROSSINGS &&
             sides[3 * (next.face >> 1) + (next.face & 1)] >= 0) {
        crossed[crossings++] = next;
        const i64 far = sides[3 * (next.face >> 1) + 1 - (next.face & 1)];
        if (far < 0) break;
        next = next_crossing(lines, sides, borders + firsts[far], firsts[far + 1] - firsts[far],
                             camera, dx, dy, next.depth);
      }

      struct { float ahead; int slot, u; } met[MOST_OBJECTS];
      int found = 0;
      for (i64 n = 0; n < slots && found < MOST_OBJECTS; n++) {
        const float* object = objects + 5 * n;
        float to_x = object[0] - x, to_y = object[1] - y, ahead = to_x * c + to_y * s;
        if (!(object[3] > 0 && ahead > NEAREST)) continue;
        const i64* tile = tiles + TILE_SIZE * (int)object[3];
        float u = to_y * c - to_x * s - object_left * ahead - tile[LEFT];
        if (u >= 0 && u < tile[WIDTH]) met[found++] = {ahead, (int)n, (int)u};
      }

      for (i64 row = 0; row < rows * shrink; row++) {
        const float up = slope(height, row * stride, WALL_Y + lift, FOCAL_Y);
        const float flat_up = slope(height, row * stride, FLAT_Y + lift, FOCAL_Y);
        Pick pick = {0, 0};
        float front = 1e30f;
        if (row * stride >= shown) {
          front = 0;
          pick = {bar[START] + (row * stride - shown) * bar[HEIGHT] / (height - shown) * bar[WIDTH] +
                      column * bar[WIDTH] / width,
                  bar[LIGHT] * SHADES};
        }
        for (int n = 0; n < crossings && front == 1e30f; n++) {
          const int face = crossed[n].face;
          const i64 near = sides[3 * (face >> 1) + (face & 1)];
          const i64 far = sides[3 * (face >> 1) + 1 - (face & 1)];
          const float depth = crossed[n].depth, z = eye + up * depth;
          const int above = z > heights[2 * near + 1];
          const int is_upper = far >= 0 && z > heights[2 * far + 1];
          const int has_sky = !flats[TILE_SIZE * (2 * near + 1)];
          const i64* parts = tiles + TILE_SIZE * PARTS * face;
          if (has_sky &&
              (above || (is_upper && z > heights[2 * near] && !flats[TILE_SIZE * (2 * far + 1)]))) {
            pick = surface(sky, sky_u, flat_up * (FOCAL_Y * SKY_ROWS), 0);
          } else if (above || z <= heights[2 * near]) {
            const float reach = (heights[2 * near + above] - eye) / flat_up;
            pick = surface(flats + TILE_SIZE * (2 * near + above), x + reach * (c - flat_left * s),
                           y + reach * (s + flat_left * c), shade_at(reach));
          } else if (is_upper || (far >= 0 && z <= heights[2 * far])) {
            pick = surface(parts + TILE_SIZE * (is_upper ? UPPER : LOWER), crossed[n].u,
                           z - heights[2 * far + is_upper], shade_at(depth));
          } else {
            const Pick middle = surface(parts + TILE_SIZE * MIDDLE, crossed[n].u, z, shade_at(depth));
            if (far >= 0 && !(parts[TILE_SIZE * MIDDLE] && texels[middle.texel])) continue;
            pick = middle;
          }
          front = depth;
        }

        for (int n = 0; n < found; n++) {
          const float* object = objects + 5 * met[n].slot;
          const i64* tile = tiles + TILE_SIZE * (int)object[3];
          const float ahead = met[n].ahead;
          const float v = eye - object[2] - tile[BOTTOM] +
                          slope(height, row * stride, OBJECT_Y + lift, FOCAL_Y) * ahead;
          if (!(ahead < front && v >= 0 && v < tile[HEIGHT])) continue;
          const i64 texel = tile[START] + (int)v * tile[WIDTH] + met[n].u;
          if (texels[texel])
            front = ahead, pick = {texel, (i64)object[4] * SHADES + shade_at(ahead)};
        }

        put(CANVAS, i / columns, row / shrink, i % columns, rows, columns,
            part * shrink + row % shrink, shrink * shrink, palette + 4 * texels[pick.texel],
            light + 3 * pick.light);
      }
    }
  }
}
