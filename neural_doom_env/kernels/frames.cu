// pixels is [games, height, width, 3]; a thread writes one pixel of the resized frame.
KERNEL to_frames(i64 count, unsigned char* out, const void* pixels, i64 is_bf16, i64 height,
                 i64 width, i64 new_height, i64 new_width) {
  FOR_EACH(i, count) {
    i64 column = i % new_width, row = i / new_width % new_height;
    i64 game = i / (new_width * new_height);
    i64 top = row * height / new_height, left = column * width / new_width;
    i64 bottom = ((row + 1) * height + new_height - 1) / new_height;
    i64 right = ((column + 1) * width + new_width - 1) / new_width;
    for (int colour = 0; colour < 3; colour++) {
      float sum = 0;
      for (i64 y = top; y < bottom; y++)
        for (i64 x = left; x < right; x++) {
          float value = load(pixels, ((game * height + y) * width + x) * 3 + colour, is_bf16);
          sum += fminf(fmaxf(value, 0.0f), 1.0f);
        }
      out[i * 3 + colour] = (unsigned char)(sum / ((bottom - top) * (right - left)) * 255 + 0.5f);
    }
  }
}
