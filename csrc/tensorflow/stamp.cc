// How the library was built, as JSON that tf1train/ops/library.py reads without loading it.
extern "C" __attribute__((visibility("default"), used)) const char tf1train_build[] =
    "tf1train-build:" SAMPLER_BUILD;
