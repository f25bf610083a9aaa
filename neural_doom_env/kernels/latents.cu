KERNEL blend(i64 count, float* out, const float* latent, float keep, const void* output,
             i64 is_bf16, float take) {
  FOR_EACH(i, count) out[i] = keep * latent[i] + take * load(output, i, is_bf16);
}

// A thread owns one number of the latent in every frame, so sliding in place is safe.
KERNEL push(i64 count, float* context, const float* latent, const bool* hold, i64 frames,
            i64 size) {
  FOR_EACH(i, count) {
    i64 game = i / size;
    if (hold[game]) continue;
    float* cell = context + game * frames * size + i % size;
    for (i64 frame = 1; frame < frames; frame++) cell[(frame - 1) * size] = cell[frame * size];
    cell[(frames - 1) * size] = latent[i];
  }
}
