/* Shared libraries that are opened by soname when first needed, and never closed. */
#ifndef CUDA_LIBRARY_H
#define CUDA_LIBRARY_H

#include <stddef.h>

/* A remedy, for printf(). NVIDIA's packages carry their CUDA release in their names, as in
 * cuda-nvrtc-11-4. `cuda_version` is the driver's, such as 11040, which JetPack pairs with its
 * toolkit. */
#define INSTALL_PACKAGE(stem) "install the " stem "-%d-%d package"
#define PACKAGE_RELEASE(cuda_version) (cuda_version) / 1000, (cuda_version) % 1000 / 10

/* Returns the library or NULL. Then library_problem() says what kept it from loading, or gives
 * NULL if it is simply not there. */
void *library_open(const char *soname);
const char *library_problem(const char *soname);

struct symbol {
    const char *name;
    size_t offset; /* Of its pointer in a table of functions. */
};

/* Fills the table in. Returns NULL, or the name of the first symbol that the library lacks. */
const char *library_bind(void *library, const struct symbol *symbols, size_t count, void *table);

/* A list of functions is a macro that calls X(field, symbol, parameters) for each. Symbols are
 * literal text, because CUDA's headers rename some to versions that older releases lack. */
#define FUNCTION_FIELD(field, symbol, ...) int (*field)(__VA_ARGS__);

#endif
