// What kernels.hip's kernels compute, as plain C.
void scalar_saxpy(int n, float a, const float *x, float *y) {
  for (int i = 0; i < n; i++) y[i] = a * x[i] + y[i];
}

void scalar_reduction(int n, const float *in, float *total) {
  float sum = 0;
  for (int i = 0; i < n; i++) sum += in[i];
  *total += sum;
}

// In the order that reads every matrix by rows.
void scalar_product(int n, const float *a, const float *b, float *c) {
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < n; j++) c[i * n + j] = 0;
    for (int k = 0; k < n; k++) {
      float factor = a[i * n + k];
      for (int j = 0; j < n; j++) c[i * n + j] += factor * b[k * n + j];
    }
  }
}

void scalar_stencil(int n, const float *in, float *out) {
  for (int y = 1; y < n - 1; y++)
    for (int x = 1; x < n - 1; x++) {
      int i = y * n + x;
      out[i] = 0.5f * in[i] + 0.125f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
    }
}

void scalar_mandelbrot(int n, float *out) {
  for (int y = 0; y < n; y++)
    for (int x = 0; x < n; x++) {
      float cr = x * (3.0f / 1024) - 2, ci = y * (3.0f / 1024) - 1.5f, r = 0, i = 0;
      int steps = 0;
      for (; steps < 256 && r * r + i * i < 4; steps++) {
        float next = r * r - i * i + cr;
        i = 2 * r * i + ci;
        r = next;
      }
      out[y * n + x] = steps;
    }
}
