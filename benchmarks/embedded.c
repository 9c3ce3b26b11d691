/* Times single-row calls from C, on one thread: nearshap's, and the contribution call of LightGBM
 * or of XGBoost. benchmarks/embedded.py builds and runs it.
 *
 * With the library "none" it times one call of nearshap for all the rows, in the peer's place.
 *
 * Arguments: library model-file tree-file rows-file values-file rows columns calls */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <nearshap/nearshap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The peers' wheels ship no headers. */
int LGBM_BoosterCreateFromModelfile(const char*, int*, void**);
int LGBM_BoosterPredictForMatSingleRowFastInit(void*, int, int, int, int, int32_t, const char*,
                                               void**);
int LGBM_BoosterPredictForMatSingleRowFast(void*, const void*, int64_t*, double*);
int XGBoosterCreate(const void*, uint64_t, void**);
int XGBoosterLoadModel(void*, const char*);
int XGBoosterSetParam(void*, const char*, const char*);
int XGDMatrixCreateFromMat_omp(const float*, uint64_t, uint64_t, float, void**, int);
int XGBoosterPredictFromDMatrix(void*, void*, const char*, const uint64_t**, uint64_t*,
                                const float**);
int XGDMatrixFree(void*);

enum { MOST_COLUMNS = 64, LIGHTGBM_CONTRIBUTIONS = 3, LIGHTGBM_FLOAT64 = 1 };

static size_t columns;
static void *booster, *lightgbm_call;
static nearshap_trees* trees;

#define CHECK(call) \
  ((call) ? (fprintf(stderr, "failed: %s\n", #call), exit(EXIT_FAILURE)) : (void)0)

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

/* Each writes a row's values and then its base value, and returns the time of the call. */
typedef double Explain(const double* row, double* out);

static double by_nearshap(const double* row, double* out) {
  const double start = microseconds();
  nearshap_options options = NEARSHAP_OPTIONS_INIT;
  options.threads = 1;
  nearshap_results* results;
  CHECK(nearshap_trees_explain(trees, (nearshap_matrix){row, 1, columns}, &options, &results));
  CHECK(nearshap_results_get(results, NEARSHAP_VALUES, out, columns));
  CHECK(nearshap_results_get(results, NEARSHAP_BASE_VALUES, out + columns, 1));
  nearshap_results_free(results);
  return microseconds() - start;
}

static double by_lightgbm(const double* row, double* out) {
  const double start = microseconds();
  int64_t count;
  CHECK(LGBM_BoosterPredictForMatSingleRowFast(lightgbm_call, row, &count, out));
  return microseconds() - start;
}

/* Making the row's DMatrix is not timed, which favours XGBoost. */
static double by_xgboost(const double* row, double* out) {
  static const char* const kContributions =
      "{\"type\": 2, \"training\": false, \"iteration_begin\": 0, \"iteration_end\": 0, "
      "\"strict_shape\": false}";
  float cells[MOST_COLUMNS];
  for (size_t j = 0; j < columns; ++j) cells[j] = (float)row[j];
  void* matrix;
  CHECK(XGDMatrixCreateFromMat_omp(cells, 1, columns, NAN, &matrix, 1));
  const uint64_t* shape;
  uint64_t axes;
  const float* values;
  const double start = microseconds();
  CHECK(XGBoosterPredictFromDMatrix(booster, matrix, kContributions, &shape, &axes, &values));
  const double taken = microseconds() - start;
  for (size_t j = 0; j <= columns; ++j) out[j] = values[j];
  CHECK(XGDMatrixFree(matrix));
  return taken;
}

/* Writes what the others do, with the mean time of a row. */
static void all_at_once(const double* rows, size_t count, FILE* file) {
  const double start = microseconds();
  nearshap_options options = NEARSHAP_OPTIONS_INIT;
  options.threads = 1;
  nearshap_results* results;
  double *values = malloc(count * columns * sizeof(double)), *bases = malloc(count * sizeof(double));
  CHECK(!values || !bases);
  CHECK(nearshap_trees_explain(trees, (nearshap_matrix){rows, count, columns}, &options, &results));
  CHECK(nearshap_results_get(results, NEARSHAP_VALUES, values, count * columns));
  CHECK(nearshap_results_get(results, NEARSHAP_BASE_VALUES, bases, count));
  nearshap_results_free(results);
  const double each = (microseconds() - start) / (double)count;
  for (size_t i = 0; i < count; ++i) {
    fwrite(values + i * columns, sizeof(double), columns, file);
    fwrite((double[]){bases[i], each}, sizeof(double), 2, file);
  }
  free(values);
  free(bases);
}

static Explain* load_peer(const char* library, const char* path) {
  if (strcmp(library, "none") == 0) return NULL;
  if (strcmp(library, "LightGBM") == 0) {
    int iterations;
    CHECK(LGBM_BoosterCreateFromModelfile(path, &iterations, &booster));
    CHECK(LGBM_BoosterPredictForMatSingleRowFastInit(booster, LIGHTGBM_CONTRIBUTIONS, 0, -1,
                                                     LIGHTGBM_FLOAT64, (int32_t)columns,
                                                     "num_threads=1", &lightgbm_call));
    return by_lightgbm;
  }
  CHECK(XGBoosterCreate(NULL, 0, &booster));
  CHECK(XGBoosterLoadModel(booster, path));
  CHECK(XGBoosterSetParam(booster, "nthread", "1"));
  return by_xgboost;
}

/* Linux's own figure. That of getrusage starts at the peak of the process that ran this one. */
static long peak_kibibytes(void) {
  FILE* status = fopen("/proc/self/status", "r");
  CHECK(!status);
  long peak = 0;
  char line[256];
  while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
  fclose(status);
  return peak;
}

int main(int argc, char** argv) {
  CHECK(argc != 9);
  const size_t count = strtoul(argv[6], NULL, 10), calls = strtoul(argv[8], NULL, 10);
  CHECK((columns = strtoul(argv[7], NULL, 10)) >= MOST_COLUMNS);
  double *rows = malloc(count * columns * sizeof(double)), out[MOST_COLUMNS + 1];
  FILE *in = fopen(argv[4], "rb"), *values = fopen(argv[5], "wb");
  CHECK(!rows || !in || !values || fread(rows, columns * sizeof(double), count, in) != count);
  CHECK(nearshap_trees_load(argv[3], &trees));

  /* Each side explains one row untimed, and then every row once. */
  Explain* const sides[] = {by_nearshap, load_peer(argv[1], argv[2])};
  for (size_t side = 0; side < 2 && sides[side]; ++side) {
    sides[side](rows + (count - 1) * columns, out);
    for (size_t i = 0; i < count; ++i) {
      out[columns + 1] = sides[side](rows + i * columns, out);
      fwrite(out, sizeof(double), columns + 2, values);
    }
  }
  if (!sides[1]) all_at_once(rows, count, values);
  for (size_t call = 1; call <= calls; ++call) {
    by_nearshap(rows + call % count * columns, out);
    if (call == calls / 100 || call == calls) printf("%ld\n", peak_kibibytes());
  }
  return fclose(values);
}
