__device__ inline u64 mix(u64 x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
  return x ^ (x >> 31);
}

// out is [games, width]: `uniforms` uniform numbers, then normal ones.
KERNEL draw(i64 count, float* out, const u64* seeds, const u64* draws, i64 uniforms, i64 width) {
  const u64 golden = 0x9E3779B97F4A7C15ull;
  const float unit = 1.0f / (1 << 23);
  FOR_EACH(i, count) {
    i64 game = i / width, position = i % width;
    u64 key = mix(mix(seeds[game] + golden) + draws[game] * golden);
    u64 bits = mix(key + (position + 1) * golden);
    float first = ((float)(bits & 0x7FFFFF) + 0.5f) * unit;
    float second = (float)(bits >> 41) * unit;
    out[i] = position < uniforms ? first : sqrtf(-2 * logf(first)) * cosf(6.283185307f * second);
  }
}
